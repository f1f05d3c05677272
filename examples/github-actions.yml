# Save as .github/workflows/callisto.yml. It fails the check when a pull request breaks something downstream.
#
# The pull request is judged as merged into its base branch as that is when the job runs. GitHub does not start the
# job when the base branch moves: require branches to be up to date before merging, or run it again.
#
# Set the repository variable CALLISTO_PACKAGE to what pip should install: a wheel's address, or
# git+https://HOST/OWNER/callisto@TAG.
name: Callisto

on: pull_request

permissions:
  contents: read
  pull-requests: write

# One review of a pull request at a time, so that it never gets two comments.
concurrency:
  group: callisto-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  impact:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      # Only for callisto.toml, which must come from the base branch. The code is read through the API.
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          sparse-checkout: /callisto.toml
          sparse-checkout-cone-mode: false
          persist-credentials: false

      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"

      - name: Install Callisto
        run: pip install "$PACKAGE"
        env:
          PACKAGE: ${{ vars.CALLISTO_PACKAGE }}

      # To see past this repository, add CALLISTO_HOME (your store's s3:// address) and AWS credentials.
      - name: Review the change
        run: callisto impact --pr "$PULL_REQUEST" $POST --fail-on breaks
        env:
          GITHUB_TOKEN: ${{ github.token }}
          PULL_REQUEST: ${{ github.repository }}#${{ github.event.pull_request.number }}
          # A fork's token cannot write comments.
          POST: ${{ github.event.pull_request.head.repo.full_name == github.repository && '--post' || '' }}
