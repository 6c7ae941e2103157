# In your own repository, replace `./` with OWNER/samebits@REVISION: wherever you keep samebits.
name: Reproducibility
on: [push, pull_request]
permissions:
  contents: read
jobs:
  samebits:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          # The default clone is shallow, and `git describe` would then find no tag.
          fetch-depth: 0
      - uses: ./
        with:
          url: ${{ vars.SAMEBITS_URL }}
          token: ${{ secrets.SAMEBITS_TOKEN }}
