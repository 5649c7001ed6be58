# shellcheck shell=bash
# Usage: autokg comment "TEXT"
#
# Leaves guidance for the agents. It reaches the next agent call, and stays unread until a plan answers it.
#
#   autokg comment "Try a linear model on the log of Fare"

COMMENTS_LONGEST=20000

comments_main() {
  local text id
  case ${1:-} in
    -h | --help) help_of comments; return ;;
    --) shift ;;
  esac
  text=$*
  [[ $text == *[^[:space:]]* ]] || say_fatal 'the comment is empty.' 'Say it in quotes: autokg comment "try a linear model"'
  ((${#text} <= COMMENTS_LONGEST)) ||
    say_fatal "the comment has more than $COMMENTS_LONGEST characters." 'Put it in a file, and name the file in a comment.'
  workspace_find
  json_require_jq
  python_find
  # shellcheck disable=SC2016
  id=$(json_locked comments comments_change '
    "C\([0, (.comments[].id[1:] | tonumber)] | max + 1)" as $id
    | .comments += [{id: $id, text: $text[1:], at: (now | todate), read: false}]
    | $id, .' --arg text "+$text") ||
    say_fatal "$WORKSPACE/master_comments.json could not be updated." 'Mend or remove that file, and comment again.'
  printf 'Noted as %s. The next agent call sees it, and the next plan answers it.\n' "$id"
}

# Usage: comments_change FILTER [JQ OPTIONS]. The filter gives a line to print, and then the new content.
comments_change() {
  local file=$WORKSPACE/master_comments.json before='{"version": 1, "comments": []}' output
  [[ -s $file ]] && before=$(<"$file")
  output=$(jq -r "${@:2}" "if .version > 1 then error(\"a newer autokg wrote it\") else . end | $1" <<<"$before") || return
  json_replace "$file" "${output#*$'\n'}" && printf '%s\n' "${output%%$'\n'*}"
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
