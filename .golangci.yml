version: "2"
run:
  timeout: 20m
linters:
  default: standard
  enable: [bodyclose, errorlint, nolintlint, unconvert]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
