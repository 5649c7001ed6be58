import sys

from cbr.cli import main

sys.exit(main())
