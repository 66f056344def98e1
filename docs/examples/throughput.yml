# Copy to .github/workflows/, and put in your own env.
name: Throughput
on: pull_request
permissions:
  contents: read
jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # --bisect needs each commit of the pull request.
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install -e . path/to/vecenv-bench
      # Call vecbench itself, since make turns every failure into exit code 2.
      - run: vecbench gate --base HEAD~1 --env my_package:make_env --bisect --out gate
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: gate
          path: gate
