version: "2"

run:
  timeout: 15m

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - exhaustive
    - gochecknoglobals
    - gochecknoinits
    - gocognit
    - gocritic
    - gosec
    - lll
    - misspell
    - modernize
    - nilerr
    - noctx
    - nolintlint
    - revive
    - thelper
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    # Imports run one way: observe, diagnose, plan, report, review, then act.
    depguard:
      rules:
        pure:
          list-mode: lax
          files:
            - "**/internal/policy/**"
            - "**/internal/rollout/**"
            - "**/internal/cause/**"
            - "**/internal/change/**"
            - "**/internal/diagnose/**"
            - "**/internal/risk/**"
            - "**/internal/plan/**"
            - "**/internal/report/**"
            - "**/internal/incident/**"
            - "**/internal/review/*.go"
            - "!$test"
          deny:
            - {pkg: k8s.io/client-go, desc: decisions are pure}
            - {pkg: sigs.k8s.io/controller-runtime, desc: decisions are pure}
            - {pkg: net/http, desc: decisions are pure}
            - {pkg: os$, desc: decisions are pure}
            - {pkg: github.com/rollout-guardian/rollout-guardian/internal/observe, desc: decisions are given a snapshot}
        before-plan:
          list-mode: lax
          files: ["**/internal/policy/**", "**/internal/rollout/**", "**/internal/observe/**", "**/internal/diagnose/**"]
          deny:
            - {pkg: github.com/rollout-guardian/rollout-guardian/internal/plan, desc: imports run one way}
        before-diagnose:
          list-mode: lax
          files: ["**/internal/policy/**", "**/internal/rollout/**", "**/internal/observe/**"]
          deny:
            - {pkg: github.com/rollout-guardian/rollout-guardian/internal/diagnose, desc: imports run one way}
        internal:
          list-mode: lax
          files: ["**/internal/**", "**/api/**", "!$test", "!**/internal/cleanup/**", "!**/internal/cli/**"]
          deny:
            - {pkg: github.com/rollout-guardian/rollout-guardian/internal/act, desc: only controllers run effects}
            - {pkg: github.com/rollout-guardian/rollout-guardian/controllers, desc: imports run one way}
    errcheck:
      exclude-functions: [fmt.Fprintf, (*os.File).Close, (io.ReadCloser).Close]
    exhaustive:
      default-signifies-exhaustive: true
    gocognit:
      min-complexity: 20
    lll:
      line-length: 160
    nolintlint:
      require-explanation: true
      require-specific: true
    staticcheck:
      dot-import-whitelist:
        - github.com/onsi/gomega
        - github.com/rollout-guardian/rollout-guardian/internal/rollout/rollouttest
  exclusions:
    rules:
      - {linters: [lll], source: "^\\s*// \\+kubebuilder"}
      - {linters: [revive], path: _test\.go, text: dot-imports}
      # Test rigs and build tools run programs and open files of their caller's choosing.
      - {linters: [gosec], path: "^(test|hack)/|rollouttest|reviewtest|_test\\.go", text: "G(101|115|204|304|404|70[0-9])"}

formatters:
  enable: [gci, gofumpt]
  settings:
    gci:
      sections: [standard, default, localmodule]
