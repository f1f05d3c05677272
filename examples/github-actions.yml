# Save as .github/workflows/callisto.yml. It fails the check when a pull request breaks something downstream.
#
# The pull request is judged as merged into its base branch as that is when the job runs. GitHub does not start the
# job when the base branch moves: use a merge queue, require branches to be up to date, or run it again.
name: Callisto

on:
  pull_request:
  # A merge queue waits for every required check, so this one must run there too.
  merge_group:
  # A pull request can restore a cache that its base branch saved, but not another pull request's.
  push:
    branches: [main]

env:
  # Replace this with what pip should install: a wheel's address, or your copy of Callisto at a tag.
  # It cannot be a repository variable, since a pull request from a fork gets none.
  PACKAGE: git+https://github.com/OWNER/callisto@TAG
  # Outside the checkout, so that no commit can put anything there.
  CALLISTO_CACHE: ~/.cache/callisto

permissions:
  contents: read
  pull-requests: write
  # Only for `manifest_artifact`.
  actions: read

# One review at a time for each pull request, and for each entry of the queue.
concurrency:
  group: callisto-${{ github.event.pull_request.number || github.ref }}
  cancel-in-progress: true

defaults:
  run:
    # Naming the shell turns on pipefail, so that `tee` does not hide a failure.
    shell: bash

jobs:
  impact:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      # The config must come from the base. A pull request is read through the API, and a queue's entry from git.
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.event.merge_group.base_sha || github.base_ref || github.sha }}
          fetch-depth: ${{ github.event_name == 'pull_request' && 1 || github.event_name == 'push' && 2 || 0 }}
          persist-credentials: false

      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"

      - name: Install Callisto
        run: pip install "$PACKAGE"

      # A saved cache never changes, so each run saves its own and starts from the latest.
      - uses: actions/cache/restore@v4
        with:
          path: ${{ env.CALLISTO_CACHE }}
          key: callisto-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: callisto-

      # To see past this repository, give both reviews CALLISTO_HOME (your store's s3:// address) and AWS
      # credentials. If the config names `dbt_packages`, fill that folder first.
      - name: Review the pull request
        if: github.event_name == 'pull_request'
        run: |
          callisto impact --pr "$PULL_REQUEST" ${POST:+--post} --fail-on breaks --format markdown |
            tee -a "$GITHUB_STEP_SUMMARY"
        env:
          GITHUB_TOKEN: ${{ github.token }}
          PULL_REQUEST: ${{ github.repository }}#${{ github.event.pull_request.number }}
          # A fork's token cannot write comments.
          POST: ${{ github.event.pull_request.head.repo.full_name == github.repository && 'yes' || '' }}

      - name: Review the queue's entry
        if: github.event_name == 'merge_group'
        run: |
          callisto impact --base "$BASE" --head "$HEAD" --fail-on breaks --format markdown |
            tee -a "$GITHUB_STEP_SUMMARY"
        env:
          BASE: ${{ github.event.merge_group.base_sha }}
          HEAD: ${{ github.event.merge_group.head_sha }}

      - name: Fill the cache for the next pull requests
        if: github.event_name == 'push'
        run: callisto impact --base HEAD~1 --head HEAD > /dev/null

      # Also after a review that fails the check, since a fix will follow.
      - uses: actions/cache/save@v4
        if: ${{ !cancelled() && github.event_name != 'merge_group' }}
        with:
          path: ${{ env.CALLISTO_CACHE }}
          key: callisto-${{ github.run_id }}-${{ github.run_attempt }}
