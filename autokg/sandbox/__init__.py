"""The sandbox around code that autokg did not write. docs/sandbox.md says what it holds.

`policy` decides whether there is one and what each kind of code sees, as a `View`. A new program starts in a view, a
fork enters one (`entering`), and a task file or a metric file is called in one from outside (`remote`).
"""
