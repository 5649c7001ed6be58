"""From files as people save them to tables of typed cells."""
