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
    # Imports run one way: from the manager and the plugin to kube, and from all three to the engine.
    depguard:
      rules:
        pure:
          list-mode: lax
          files: ["**/internal/engine/**", "**/internal/plugin/warnings/**", "!$test"]
          deny:
            - {pkg: k8s.io/client-go, desc: decisions are pure}
            - {pkg: sigs.k8s.io/controller-runtime, desc: decisions are pure}
            - {pkg: net/http, desc: decisions are pure}
            - {pkg: os$, desc: decisions are pure}
            - {pkg: github.com/rollout-guardian/rollout-guardian/internal/kube, desc: decisions are given a snapshot}
        shared:
          list-mode: lax
          files: ["**/api/**", "**/internal/engine/**", "**/internal/kube/**", "!$test"]
          deny:
            - {pkg: github.com/rollout-guardian/rollout-guardian/internal/manager, desc: imports run one way}
            - {pkg: github.com/rollout-guardian/rollout-guardian/internal/plugin, desc: imports run one way}
            - {pkg: github.com/rollout-guardian/rollout-guardian/controllers, desc: imports run one way}
        manager:
          list-mode: lax
          files: ["**/internal/manager/**", "**/controllers/**", "**/cmd/manager/**", "!$test"]
          deny:
            - {pkg: github.com/rollout-guardian/rollout-guardian/internal/plugin, desc: the manager and the plugin share only the engine and kube}
        plugin:
          list-mode: lax
          files: ["**/internal/plugin/**", "**/cmd/kubectl-guard/**", "!$test"]
          deny:
            - {pkg: github.com/rollout-guardian/rollout-guardian/internal/manager, desc: the manager and the plugin share only the engine and kube}
            - {pkg: github.com/rollout-guardian/rollout-guardian/controllers, desc: the manager and the plugin share only the engine and kube}
        renderers:
          list-mode: lax
          files: ["**/api/**", "**/cmd/**", "**/controllers/**", "**/internal/**", "!**/internal/plugin/**", "!$test"]
          deny:
            - {pkg: helm.sh, desc: only the plugin links Helm and kustomize}
            - {pkg: sigs.k8s.io/kustomize, desc: only the plugin links Helm and kustomize}
        before-the-gate:
          list-mode: lax
          files: ["**/internal/engine/policy/**", "**/internal/engine/rollout/**", "**/internal/engine/change/**", "**/internal/engine/cause/**", "**/internal/engine/diagnose/**", "**/internal/kube/observe/**", "!$test"]
          deny:
            - {pkg: github.com/rollout-guardian/rollout-guardian/internal/engine/gate, desc: imports run one way}
            - {pkg: github.com/rollout-guardian/rollout-guardian/internal/engine/remedy, desc: imports run one way}
            - {pkg: github.com/rollout-guardian/rollout-guardian/internal/engine/plan, desc: imports run one way}
            - {pkg: github.com/rollout-guardian/rollout-guardian/internal/engine/report, desc: imports run one way}
            - {pkg: github.com/rollout-guardian/rollout-guardian/internal/engine/review, desc: imports run one way}
        product:
          list-mode: lax
          files: ["**/api/**", "**/cmd/**", "**/controllers/**", "**/internal/**", "!$test"]
          deny:
            - {pkg: github.com/rollout-guardian/rollout-guardian/test, desc: the product does not depend on its tests}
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
        - github.com/rollout-guardian/rollout-guardian/internal/engine/rollout/rollouttest
  exclusions:
    rules:
      - {linters: [lll], source: "^\\s*// \\+kubebuilder"}
      - {linters: [revive], path: _test\.go, text: dot-imports}
      # Test rigs and build tools run programs and open files of their caller's choosing.
      - {linters: [gosec], path: "^(test|hack)/|rollouttest|_test\\.go", text: "G(101|115|204|304|404|70[0-9])"}

formatters:
  enable: [gci, gofumpt]
  settings:
    gci:
      sections: [standard, default, localmodule]
