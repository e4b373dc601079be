from bayesinf.cli import main

raise SystemExit(main())
