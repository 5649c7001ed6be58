"""Submissions, from the request to the board's score, and what those scores say."""
