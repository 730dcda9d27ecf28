# The .deb and the .rpm. .ci/dist.sh runs nfpm in the folder that becomes an archive.
name: tq
version: ${TQ_VERSION}
arch: ${TQ_ARCH}
platform: linux
section: devel
priority: optional
maintainer: The tq project
homepage: https://github.com/tq/tq
description: |
  Build and test executor that skips the steps already done
  tq runs a project's own commands, observes what they read, and does not run
  one again on the same inputs.
suggests:
  - git
rpm:
  buildhost: localhost
contents:
  - src: tq
    dst: /usr/bin/tq
  - src: man1/*.1.gz
    dst: /usr/share/man/man1/
  - src: completions/tq.bash
    dst: /usr/share/bash-completion/completions/tq
  - src: completions/tq.fish
    dst: /usr/share/fish/vendor_completions.d/tq.fish
  - src: completions/_tq
    dst: /usr/share/zsh/vendor-completions/_tq
    packager: deb
  - src: completions/_tq
    dst: /usr/share/zsh/site-functions/_tq
    packager: rpm
  - dst: /usr/share/doc/tq
    type: dir
  - src: README.md
    dst: /usr/share/doc/tq/README.md
  - src: docs
    dst: /usr/share/doc/tq/docs
    type: tree
