"""`python -m compgen` is the same program as `cgen`."""

from compgen.cli.main import main

raise SystemExit(main())
