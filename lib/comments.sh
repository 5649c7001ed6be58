# shellcheck shell=bash
# Usage: autokg comment "TEXT"
#        autokg comments [--json]
#        autokg comments withdraw ID [--json]
#
# `comment` leaves guidance for the agents. It reaches the next agent call, stays unread until a plan answers it,
# and holds from then on. `comments` lists each with the plan's answer, and `withdraw` takes one back.
#
# Examples:
#   autokg comment "Try a linear model on the log of Fare"
#   autokg comments
#   autokg comments withdraw C2

COMMENTS_LONGEST=20000

comments_main() {
  local text id
  case ${1:-} in
    -h | --help) help_of comments; return ;;
    --) shift ;;
    *) ! help_is_option "${1:-}" || help_unknown_argument comment "$1" ;;
  esac
  text=$*
  [[ $text == *[^[:space:]]* ]] || say_fatal 'the comment is empty.' 'Say it in quotes: autokg comment "try a linear model"'
  comments_check_length "$text"
  [[ -z ${AUTOKG_ROLE:-} ]] || say_fatal 'only the user may comment.' 'Say it in your plan, log or review instead.'
  workspace_find
  json_require_jq
  python_find
  id=$(comments_add "$text") ||
    say_fatal "$WORKSPACE/master_comments.json could not be updated." 'Nothing has changed. See to the cause above, and comment again.'
  printf 'Noted as %s. The next agent call sees it, and the next plan answers it.\n' "$id"
}

comments_check_length() {
  # Without a UTF-8 locale Bash counts bytes, so near the limit only those that begin a character are counted.
  local LC_ALL=C length
  length=${#1}
  ((length <= COMMENTS_LONGEST)) || length=$(printf %s "$1" | LC_ALL=C tr -d '\200-\277' | wc -c)
  ((length <= COMMENTS_LONGEST)) ||
    say_fatal "the text has more than $COMMENTS_LONGEST characters." 'Put it in a file, and name the file instead.'
}

# Usage: comments_add TEXT [THE PLAN THAT IT REJECTS]. Prints its id.
comments_add() {
  # shellcheck disable=SC2016
  json_locked comments comments_change '
    "C\([0, (.comments[].id[1:] | tonumber)] | max + 1)" as $id
    | .comments += [{id: $id, text: $text[1:], at: (now | todate), read: false} + if $plan == "" then {} else {rejects: $plan} end]
    | $id, .' --arg text "+$1" --arg plan "${2:-}"
}

# `autokg comments`. Python shows the list, and the change is made here, since this file alone writes the comments.
comments_review() {
  local word words=() as_json=()
  help_if_asked comments "$@"
  for word; do
    case $word in
      --json) as_json=(--json) ;;
      -*) help_unknown_argument comments "$word" ;;
      *) words+=("$word") ;;
    esac
  done
  case ${words[0]:-list}/${#words[@]} in
    list/[01]) python_exec comments ${as_json[@]+"${as_json[@]}"} ;;
    list/*) help_unknown_argument comments "${words[1]}" ;;
    withdraw/2) comments_withdraw "${words[1]}" ${as_json[@]+"${as_json[@]}"} ;;
    withdraw/*) say_fatal 'withdraw takes one id.' 'For example: autokg comments withdraw C2' ;;
    *) say_fatal "comments has no subcommand ${words[0]}" \
      "$(help_suggest "${words[0]}" list withdraw)To leave one: autokg comment \"TEXT\"" ;;
  esac
}

# Usage: comments_withdraw ID [--json]
comments_withdraw() {
  local id=C${1#[Cc]} was
  [[ -z ${AUTOKG_ROLE:-} ]] || say_fatal 'only the user may withdraw a comment.' 'If you cannot follow it, say why in the plan.'
  workspace_find
  json_require_jq
  python_find
  # shellcheck disable=SC2016
  was=$(json_locked comments comments_change '
    first((.comments[] | select(.id == $id) | if .withdrawn then "withdrawn" elif .read then "answered" else "unread" end), "none"),
    (.comments |= map(if .id == $id then . + {withdrawn: true, read: true} else . end))' --arg id "$id") ||
    say_fatal "$WORKSPACE/master_comments.json could not be updated." 'Nothing has changed. See to the cause above.'
  case $was/${2:-} in
    none/*) say_fatal "there is no comment $1." 'List them with: autokg comments' ;;
    */--json) printf '{"id": "%s", "state": "withdrawn", "was": "%s"}\n' "$id" "$was" ;;
    withdrawn/) echo "$id was withdrawn already." ;;
    unread/) echo "$id is withdrawn. No later agent call sees it." ;;
    answered/) echo "$id is withdrawn. It no longer holds, but the plan that answered it is unchanged." ;;
  esac
}

# Usage: comments_change FILTER [JQ OPTIONS]. The filter gives a line to print, and then the new content.
comments_change() {
  local file=$WORKSPACE/master_comments.json before output
  before=$(json_kept "$file") || return
  [[ -n $before ]] || before='{"version": 1, "comments": []}'
  output=$(jq -r "${@:2}" "if .version > 1 then error(\"a newer autokg wrote it\") else . end | $1" <<<"$before") ||
    { echo 'autokg: the comments cannot be read. Mend or remove their file.' >&2; return 1; }
  json_keep "$file" "${output#*$'\n'}" && printf '%s\n' "${output%%$'\n'*}"
}

# Usage: comments_mark_answered PLAN ROUND IDS. Marks those that the plan answers as read, and prints the others.
# An answer is a line that starts with the comment's id, or else a quotation of the whole comment.
comments_mark_answered() {
  # shellcheck disable=SC2016
  json_locked comments comments_change '
    ($plan | split("\n") | map(rtrimstr("\r"))) as $lines
    | def asked: .id as $id | (.read | not) and ($ids | split(" ") | index([$id]));
      def answer: . as $comment
        | first(($lines[] | select(test("^[^[:alnum:]]*([0-9]+[.)] *)?(comment )?[^[:alnum:]]*\($comment.id)\\b"; "i"))),
                (select($plan | contains($comment.text)) | "(quoted in the plan)"), null);
    .comments |= map(if asked and answer then . + {read: true, answer: answer, answered_in_round: $round} else . end)
    | ([.comments[] | select(asked) | .id] | join(", ")), .' --rawfile plan "$1" --argjson round "$2" --arg ids "$3"
}

# Usage: comments_reopen ROUND. What a rejected plan answered, the next must answer again.
comments_reopen() {
  # shellcheck disable=SC2016
  json_locked comments comments_change '
    "", (.comments |= map(if .answered_in_round == $round and (.withdrawn | not)
                          then del(.answer, .answered_in_round) + {read: false} else . end))' --argjson round "$1" >/dev/null
}
