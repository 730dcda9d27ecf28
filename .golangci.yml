version: "2"
linters:
  default: standard
  enable: [depguard, errorlint, misspell, unconvert]
  settings:
    depguard:
      rules:
        slashes:
          files: ["**/actions/**", "**/cas/**", "**/executor/**", "**/cmd/tq/**", "!$test", "!**/*_linux*.go", "!**/sandbox/*/*", "!**/*test/**"]
          deny:
            - pkg: path/filepath
              desc: use internal/hostpath, whose paths have forward slashes on Windows too
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
