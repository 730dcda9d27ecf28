"""The tools that tq knows unasked.

Programs that can differ in version are tools of their own. A tool's folders hold
only what its version stands for: whatever lies outside them is keyed by content.
"""

def managed(*files):
    """Adds the files by which asdf and mise choose a version."""
    return list(files) + [
        ".tool-versions", "mise.toml", ".mise.toml", "mise.local.toml",
        "$HOME/.tool-versions", "$HOME/.config/mise/config.toml",
    ]

# No glob here may take a source, as README* would README.go.
DOCUMENTS = ["*.md", "*.markdown", "*.rst", "*.adoc", "LICENSE-APACHE", "LICENSE-MIT"] + [
    name + extension
    for name in ["README", "LICENSE", "LICENCE", "COPYING", "NOTICE", "AUTHORS", "CHANGELOG", "CHANGES"]
    for extension in ["", ".txt"]
]

# These say who started a compiler and how many may run, and change nothing that it makes.
CALLER_ENV = ["MAKEFLAGS", "MFLAGS", "MAKELEVEL", "MAKE_TERM*", "CARGO_MAKEFLAGS", "OLDPWD", "SHLVL", "_", "TQ_*", "JAVA_TOOL_OPTIONS"]

# Version managers. Their shims must find them when HOME is empty.

tool(
    "asdf",
    version = ["asdf", "--version"],
    locations = {"ASDF_DIR": "", "ASDF_DATA_DIR": "$HOME/.asdf"},
    folders = ["$ASDF_DATA_DIR/" + name for name in ["bin", "lib", "libexec", "plugins", "shims"]],
)

tool(
    "mise",
    version = 'all=$(mise --version); echo "${all%% *}"',
    locations = {
        "MISE_DATA_DIR": "$HOME/.local/share/mise",
        "MISE_STATE_DIR": "$HOME/.local/state/mise",
        "MISE_CONFIG_DIR": "$HOME/.config/mise",
    },
    folders = ["$MISE_DATA_DIR/shims"],
    unkeyed = ["$MISE_STATE_DIR"],
)

tool(
    "volta",
    programs = ["volta", "volta-shim"],
    version = ["volta", "--version"],
    locations = {"VOLTA_HOME": "$HOME/.volta"},
    folders = ["$VOLTA_HOME/tools/user/platform.json", "$VOLTA_HOME/layout.*"],
)

# Go

GO_PROXY = ["GOPROXY", "GONOPROXY", "GOPRIVATE", "GOSUMDB", "GONOSUMDB", "GOINSECURE", "GOVCS", "GOAUTH"]

# What go and git need for a private module, since a step's HOME is empty.
GO_CREDENTIALS = {
    "NETRC": "$HOME/.netrc",
    "GH_CONFIG_DIR": "$HOME/.config/gh",
    "TQ_GIT_CONFIG": "$HOME/.gitconfig",  # only to keep it out of the key
}

# Each file of the user's git settings is included by its full path, since "~" is another folder in a step.
# So git config --global still writes in the step's HOME. The last setting keeps the value from being empty, so tq asks each time.
LOCATE_GIT_CONFIG = r"""
    echo "GIT_CONFIG_PARAMETERS=$(
        git -C / -c core.quotePath=false config --list --show-scope --show-origin --name-only 2>/dev/null |
            sed -n "/'/d; s/^global.file:\(.*\)[[:blank:]][^[:blank:]]*\$/'include.path=\1'/p" | uniq | tr '\n' ' '
    )'tq.step=true'"
"""

tool(
    "go",
    programs = ["go", "gofmt"],
    version = ["go", "env", "GOVERSION"],
    # Settings for fetching are locations too, so that locate runs again when one changes.
    locations = {name: "" for name in ["GOROOT", "GOMODCACHE", "GOTOOLCHAIN"] + GO_PROXY} | GO_CREDENTIALS,
    locate = """
        values=$(go env GOROOT GOMODCACHE GOTOOLCHAIN %s)
        printf '%%s\\n' "$values" | for name in goroot modules toolchain %s; do
            read -r value || :
            printf '%%s=%%s\\n' "$name" "$value"
        done
    """ % (" ".join(GO_PROXY), " ".join(GO_PROXY)) + LOCATE_GIT_CONFIG,
    chosen_by = managed(
        "go.mod", "go.work", ".go-version", "$GOTOOLCHAIN",
        "$HOME/.config/go/env", "$HOME/Library/Application Support/go/env",
    ),
    folders = ["$goroot"],
    downloads = ["$modules"],
    env = {
        "GOCACHE": "$CACHE/build",
        "GOMODCACHE": "$modules",
        "GOTOOLCHAIN": "$toolchain",
        # In a new HOME, go would start its telemetry process at every step.
        "GO_TELEMETRY_CHILD": "2",
    },
    # Go's own test cache would pass tests that tq means to run.
    flags = {"GOFLAGS": "-count=1"},
    # Of the names that a commit has, Go uses only the tags. The branches differ between clones.
    git_options = {"--format=format:%H %ct %D": "--decorate-refs=refs/tags", "--format=%(refname)": "refs/tags"},
    replays = {"programs": ["compile"], "waits_by": "-buildid"},
    travels = ["build/??/*-[ad]"],
    when = ["go.mod"],
    # Go hashes only the headers in a package's own folder.
    unhashed = ["*.h", "*.hh", "*.hpp", "*.hxx", "*.inc", "*.inl", "*.def", "*.c", "*.cc", "*.cpp"],
    network_env = GO_PROXY + GO_CREDENTIALS.keys() + ["GIT_CONFIG_PARAMETERS", "SSH_AUTH_SOCK", "GIT_SSH", "GIT_SSH_COMMAND", "GIT_ASKPASS"],
    unkeyed = ["$HOME/.ssh"],
    skims = DOCUMENTS,
)

# Node

NODE_FILES = managed("package.json", ".nvmrc", ".node-version", "$HOME/.volta/tools/user/platform.json")

USER_CACHE = {"darwin": "$HOME/Library/Caches", "windows": "$HOME/AppData/Local"}.get(_os, "$HOME/.cache")

# Where packages download their browsers.
BROWSERS = {
    "PUPPETEER_CACHE_DIR": "$HOME/.cache/puppeteer",
    "PLAYWRIGHT_BROWSERS_PATH": USER_CACHE + "/ms-playwright",
    "CYPRESS_CACHE_FOLDER": USER_CACHE + "/Cypress",
}

tool(
    "node",
    version = ["node", "--version"],
    locations = {"NPM_CONFIG_USERCONFIG": "$HOME/.npmrc"} | BROWSERS,
    downloads = ["$" + name for name in BROWSERS],
    locate = ["node", "-p", "`program=${process.execPath}\\nprefix=${path.resolve(process.execPath, '../..')}`"],
    chosen_by = NODE_FILES,
    folders = ["$program", "$prefix/include/node", "$prefix/lib/node_modules/corepack"],
    unkeyed = ["$NPM_CONFIG_USERCONFIG"],
    packages = ["$prefix/etc/npmrc"],
    env = {
        "npm_config_cache": "$CACHE/npm",
        "npm_config_update_notifier": "false",
        "npm_config_audit": "false",
        "npm_config_fund": "false",
    },
    network_env = [
        "NPM_CONFIG_USERCONFIG", "NPM_CONFIG_REGISTRY", "npm_config_registry", "NPM_TOKEN", "NODE_AUTH_TOKEN",
        "NODE_EXTRA_CA_CERTS", "COREPACK_NPM_*", "COREPACK_INTEGRITY_KEYS", "YARN_NPM_REGISTRY_SERVER",
    ],
    when = ["package.json"],
    visible = ["node_modules"],
    holds_root = [".bin/*", "bin/*"],
    seeks = {name: ["package.json", "tsconfig.json", "jsconfig.json", "node_modules", ".pnp.cjs"] for name in ["esbuild", "bun"]},
    caches = ["node_modules/.cache", "node_modules/.vite"],
    leaves = ["dist/", "build/", "out/", "lib/", "*.tsbuildinfo"],
    signs = [
        r"\b(jest|vi)\.(mock|doMock|unstable_mockModule|resetModules|stubGlobal|stubEnv|useFakeTimers)\b",
        r"\bmock\.module\b|\brequire\.cache\b|\bproxyquire\b|\bmock-require\b",
        r"\b(global|globalThis|window|process\.env|[A-Z]\w*\.prototype)(\.\w+|\[[^]\n]*\])\s*=[^=]",
        r"\bprocess\.(chdir|exit|umask)\(",
    ],
)

def package_manager(name, programs, **more):
    tool(
        name,
        programs = programs,
        version = [name, "--version"],
        locate = """
            real=$(command -v %s)
            while link=$(readlink "$real"); do
                case $link in /*) real=$link ;; *) real=${real%%/*}/$link ;; esac
            done
            real=$(cd "${real%%/*}" && pwd -P)/
            case $real in */%s/bin/*) echo "package=${real%%/bin/*}" ;; esac
        """ % (name, name) if _os != "windows" else "echo package=",  # there it is a batch file, and no link
        chosen_by = NODE_FILES,
        folders = ["$package"],
        **more
    )

package_manager("npm", ["npm", "npx"])

# Corepack keeps the pnpm or yarn that package.json pins.
COREPACK = {"COREPACK_HOME": "$HOME/.cache/node/corepack"}

package_manager("yarn", ["yarn"], locations = COREPACK, downloads = ["$COREPACK_HOME"], env = {"YARN_GLOBAL_FOLDER": "$CACHE/global"})

# Without Corepack, pnpm fetches the pinned version itself.
package_manager(
    "pnpm",
    ["pnpm"],
    locations = COREPACK | {"PNPM_HOME": "$HOME/Library/pnpm" if _os == "darwin" else "$HOME/.local/share/pnpm"},
    downloads = ["$COREPACK_HOME", "$PNPM_HOME/.tools"],
)

tool(
    "bun",
    programs = ["bun", "bunx"],
    version = ["bun", "--version"],
    chosen_by = managed(".bun-version"),
    env = {"BUN_INSTALL_CACHE_DIR": "$CACHE/install"},
    network_env = ["BUN_CONFIG_REGISTRY", "BUN_CONFIG_TOKEN", "NPM_CONFIG_REGISTRY", "NPM_TOKEN", "NODE_EXTRA_CA_CERTS"],
)

# Python

LOCATE_PYTHON = """
import os, sys, sysconfig
print("program=" + sys.executable)
print("prefix=" + getattr(sys, "base_prefix", sys.prefix))
print("stdlib=" + sysconfig.get_path("stdlib"))
print("headers=" + sysconfig.get_path("include"))
print("site=" + sysconfig.get_path("purelib"))
"""

PYTHON_FOLDERS = ["$program", "$stdlib", "$headers", "$prefix/lib/libpython*", "$prefix/lib/python*.zip"] + [
    "$PYENV_ROOT/" + name
    for name in ["bin", "libexec", "plugins", "pyenv.d", "shims", "version"]
]

for name in ["python3", "python"]:
    tool(
        name,
        version = name + " -V 2>&1",
        locations = {
            "PYENV_ROOT": "$HOME/.pyenv",
            "PYENV_VERSION": "",
            "PYTHONUSERBASE": "$HOME/.local",
            "PIP_CONFIG_FILE": "$HOME/.config/pip/pip.conf",
        },
        locate = [name, "-c", LOCATE_PYTHON],
        chosen_by = managed(".python-version", "$PYENV_VERSION", "$PYENV_ROOT/version"),
        folders = PYTHON_FOLDERS,
        packages = ["site-packages", "dist-packages", "$site", "$PYTHONUSERBASE/lib", "/usr/lib/python3/dist-packages"],
        env = {
            "PYTHONPYCACHEPREFIX": "$CACHE/bytecode",
            "PIP_CACHE_DIR": "$CACHE/pip",
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        },
        # What pytest remembers can change which tests it runs, and a step's HOME starts empty.
        flags = {"PYTEST_ADDOPTS": "-o cache_dir=~/.pytest_cache"} if name == "python3" else None,
        network_env = [
            "PIP_CONFIG_FILE", "PIP_*INDEX*", "PIP_FIND_LINKS", "PIP_CERT", "PIP_CLIENT_CERT", "PIP_TRUSTED_HOST",
            "UV_*INDEX*", "REQUESTS_CA_BUNDLE",
        ],
        unkeyed = ["$PIP_CONFIG_FILE"],
        visible = [".venv", ".pydeps"],
        leaves = ["*.egg-info/", "src/*.egg-info/"],
        holds_root = ["bin/*", "pyvenv.cfg", "direct_url.json", "*.pth", "__editable__*", "_*editable*.py"],
        ignores = ["__pycache__"],  # steps keep their bytecode elsewhere
        mirrors = ["bytecode"],
        signs = [
            r"\bsys\.modules\[[^]\n]*\]\s*=[^=]|\bimportlib\.reload\(",
            r"\b(os\.environ\[[^]\n]*\]|builtins\.\w+)\s*=[^=]|\bsys\.path\.(insert|append)\(",
            r"\bos\.(chdir|umask)\(",
        ],
    )

# Its cache is not kept, since it goes by file times for a project's own packages.
tool(
    "uv",
    programs = ["uv", "uvx"],
    version = "uv --version | cut -d ' ' -f 2",
    locations = {"UV_PYTHON_INSTALL_DIR": "$HOME/.local/share/uv/python"},
    chosen_by = managed(),
    downloads = ["$UV_PYTHON_INSTALL_DIR"],
    env = {"UV_LINK_MODE": "copy"},
    network_env = ["UV_*INDEX*", "UV_CONFIG_FILE", "UV_NATIVE_TLS", "UV_SYSTEM_CERTS", "UV_KEYRING_PROVIDER", "UV_PYTHON_INSTALL_MIRROR"],
)

# Rust

tool(
    "rust",
    programs = ["cargo", "rustc", "rustdoc", "rustup", "rustfmt", "cargo-fmt", "cargo-clippy", "clippy-driver"],
    version = "rustc --version; cargo --version",
    locations = {"RUSTUP_HOME": "$HOME/.rustup", "CARGO_HOME": "$HOME/.cargo", "RUSTUP_TOOLCHAIN": ""},
    # A distribution's sysroot is /usr, which holds much else.
    locate = """
        root=$(rustc --print sysroot)
        echo "libraries=$root/lib/rustlib"
        case $root in */toolchains/*) echo "toolchain=$root" ;; esac
    """,
    chosen_by = managed("rust-toolchain", "rust-toolchain.toml", "$RUSTUP_TOOLCHAIN", "$RUSTUP_HOME/settings.toml"),
    folders = ["$toolchain", "$libraries", "$RUSTUP_HOME/settings.toml"],
    # By name, since a glob takes only what is there just then.
    unkeyed = ["$CARGO_HOME/" + name for name in [
        ".package-cache", ".package-cache-mutate", ".global-cache", ".global-cache-journal", ".global-cache-wal",
        "credentials", "credentials.toml",
        "registry/index/*/config.json",  # any fetch rewrites it
    ]],
    packages = ["$CARGO_HOME/config", "$CARGO_HOME/config.toml"],
    downloads = ["$CARGO_HOME/registry", "$CARGO_HOME/git"],
    network_env = ["CARGO_HTTP_*", "CARGO_NET_*", "CARGO_REGISTRIES_*", "CARGO_REGISTRY_*"],
    when = ["Cargo.toml"],
    caches = ["target"],
    env = {"CARGO_INCREMENTAL": "0"},  # that state would never be used again
    replays = {
        "programs": ["rustc", "clippy-driver"],
        "unless": ["^incremental="],
        "native": ["target-cpu=native"],
        "unkeyed_env": CALLER_ENV,
        "texts": ["*.d"],
        "searches": True,
    },
    skims = DOCUMENTS,
)

# C and C++. What --version prints names the distribution. The macros say what the compiler does.

C_VERSION = "clang __clang_major__ __clang_minor__ __clang_patchlevel__\ngcc __GNUC__ __GNUC_MINOR__ __GNUC_PATCHLEVEL__"

C_PROGRAMS = ["cc", "c++", "gcc", "g++", "clang", "clang++"]

C_REPLAYS = {
    "programs": [form % name for name in C_PROGRAMS + ["ld", "ar"] for form in ["%s", "%s-[0-9]*", "*-linux-*-%s", "*-linux-*-%s-[0-9]*"]],
    "native": ["=native$"],
    # What these make holds the times of files, or of the call.
    "unless": ["-header$", "^-emit-pch$", "^-fmodules", r"\.(gch|pch)$", "^--coverage$", "^-ftest-coverage$", "^-ftime-"],
    "volatile": ["__DATE__", "__TIME__", "__TIMESTAMP__"],
    "unkeyed_env": CALLER_ENV,
    "random": [r"cmTC_[0-9a-f]{5}", r"TryCompile-\w{6}"],  # CMake's probes
    "texts": ["*.d", "*.Po", "*.Tpo", "*.Plo"],
}

for name in C_PROGRAMS:
    tool(
        name,
        replays = C_REPLAYS,
        when = ["Makefile", "makefile", "GNUmakefile"] if name == "cc" else None,
        leaves = ["**/*.o", "**/*.a"] if name == "cc" else None,
        version = """
            echo '%s' | %s -x c -E -P - | grep -v __
            { %s -dumpmachine; %s -x c -E -dM /dev/null | grep -v '^#define __VERSION__ ' | sort; } | cksum
        """ % (C_VERSION, name, name, name),
        locate = """
            for pair in "headers=$(%s -print-file-name=include)" "backend=$(%s -print-prog-name=cc1)"; do
                case $pair in *=/*/gcc/* | *=/*/clang/*) echo "${pair%%/*}" ;; esac
            done
        """ % (name, name),
        folders = ["$headers", "$backend"],
    )

# Java

tool(
    "java",
    programs = ["java", "javac", "jar", "javadoc"],
    version = "java -XshowSettings:properties -version 2>&1 | sed -n 's/^ *java.version = //p' | grep .",
    locations = {"JAVA_HOME": ""},
    locate = "java -XshowSettings:properties -version 2>&1 | sed -n 's/^ *java.home = /jdk=/p'",
    chosen_by = managed(".java-version", ".sdkmanrc"),
    folders = ["$jdk"],
    unkeyed = ["/tmp/hsperfdata_*"],
    temp_flags = {"JAVA_TOOL_OPTIONS": "-Djava.io.tmpdir="},
)

tool(
    "maven",
    programs = ["mvn"],
    version = "mvn --batch-mode --version | sed -n 's/.*Apache Maven \\([0-9][^ ]*\\).*/\\1/p' | grep .",
    locate = "mvn --batch-mode --version | sed -n 's/^Maven home: /maven=/p'",
    chosen_by = managed(".sdkmanrc"),
    folders = ["$maven"],
    packages = ["$HOME/.m2/settings.xml"],
    downloads = ["$HOME/.m2/repository"],
    when = ["pom.xml"],
    caches = ["target"],
    # Java takes the home folder from the password file, where the sandbox's user may differ.
    flags = {"MAVEN_OPTS": "-Dmaven.repo.local=$HOME/.m2/repository"},
)
