name: Grade submissions

# Never pull_request_target, which would put secrets and a write token near submitted code.
on:
  pull_request:
    paths: ["submissions/**"]

permissions:
  contents: read

concurrency:
  group: submissions-${{ github.ref }}
  cancel-in-progress: true

jobs:
  grade:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    outputs:
      score: ${{ steps.grade.outputs.score }}
      max-score: ${{ steps.grade.outputs.max-score }}
    steps:
      - name: Check out the base branch, for the action, the engine and the rubrics
        uses: actions/checkout@v7
        with:
          ref: ${{ github.base_ref }}
          persist-credentials: false
      - name: Check out the pull request, for its submissions alone
        uses: actions/checkout@v7
        with:
          ref: ${{ github.event.pull_request.head.sha }}
          path: pull
          fetch-depth: 0
          persist-credentials: false
      - name: Grade on every check
        id: grade
        uses: ./
        with:
          path: pull/submissions
          each: student
          since: origin/${{ github.base_ref }}
          fail-under: 100
