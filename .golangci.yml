version: "2"
linters:
  default: standard
  enable: [errorlint, gocritic, misspell, nilerr, revive, unconvert, unparam, wastedassign]
  settings:
    misspell:
      ignore-rules: [neighbour, neighbours, neighbouring]
    staticcheck:
      checks: [all]
  exclusions:
    rules:
      # A deferred Close is of something that was only read, or that has failed already.
      - linters: [errcheck]
        source: 'defer .*\.Close\(\)'
      # Some fields of the kernels' arguments are used by assembly alone.
      - linters: [unused]
        path: internal/simd/
        text: '^field '
