#!/usr/bin/env python3
"""Run the papers' recipes and print their tables. See --help."""

from sinai_spans.cli.experiments import main

if __name__ == "__main__":
    main()
