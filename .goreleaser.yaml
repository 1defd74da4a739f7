# make dist runs this. It publishes nothing.
version: 2
project_name: pool

before:
  hooks:
    - go run ./cmd/pool-agents cmd/pool/agents
    - rm -rf bin/manual
    - go run ./cmd/pool/internal/manual bin/manual

builds:
  - main: ./cmd/pool
    tags: [release]
    env: [CGO_ENABLED=0]
    goos: [linux, darwin]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    ldflags: ["-s -w -X main.version=v{{ .Version }}"]
    hooks:
      post: python3 python/backend/sshpool_build.py "{{ .Path }}" {{ .Os }}_{{ .Arch }} "{{ .Version }}" dist

archives:
  - formats: [tar.gz]
    wrap_in_directory: true
    files:
      - LICENSE
      - README*
      - config.example.yaml
      - pool.schema.json
      - docs/*.md
      - {src: bin/manual/man/*, dst: man, strip_parent: true}
      - {src: bin/manual/completions/*, dst: completions, strip_parent: true}

nfpms:
  - formats: [deb]
    section: net
    license: Apache-2.0
    maintainer: The pool authors
    description: |-
      elastic node pool of machines that ssh can reach
      Runs workers on shared Linux hosts with no root, daemon or database.
    suggests: [openssh-client]
    contents:
      - {src: bin/manual/man/*, dst: /usr/share/man/man1/}
      - {src: bin/manual/completions/pool.bash, dst: /usr/share/bash-completion/completions/pool}
      - {src: bin/manual/completions/pool.zsh, dst: /usr/share/zsh/vendor-completions/_pool}
      - {src: bin/manual/completions/pool.fish, dst: /usr/share/fish/vendor_completions.d/pool.fish}
      - {src: LICENSE, dst: /usr/share/doc/pool/copyright}
      - {src: config.example.yaml, dst: /usr/share/doc/pool/config.example.yaml}
      - {src: docs/*.md, dst: /usr/share/doc/pool/}

checksum:
  name_template: checksums.txt
  extra_files:
    - glob: dist/*.whl

snapshot:
  # GoReleaser reads neither tag nor commit from a repository that has no remote.
  version_template: "{{ .Env.VERSION }}"

changelog:
  disable: true

release:
  disable: true
