// The catalog of toolchains that a sandbox supports. To support another, add an entry.
//
// A path starts with ~, /, a $VARIABLE, or ./ for the workspace. The order of precedence for a variable is the Run's
// environment, a `configured` file, and then its default. A path whose variable has no value is skipped. One `*`
// matches any directory.
//
// "The layer" is the project's private writable overlay: commands see the user's files through it, but never change
// them. It is unavailable on some machines.

import { platform } from "../../../proto/sys/platform.ts";

export interface Toolchain {
  name: string;
  /** If one of these is on PATH, the sandbox provides the toolchain's directories even if they do not exist yet. */
  programs?: string[];
  /** The default values of the variables in the paths. */
  defaults?: Record<string, string>;
  /** For each variable, a config file and a pattern whose first group captures the value from it. */
  configured?: Record<string, [string, RegExp]>;
  /**
   * For each variable, a manifest and the directory beside it that a project shares with its members. It is the default
   * where the workspace is such a member.
   */
  sharedWithMembers?: Record<string, [manifest: string, directory: string]>;
  /** Directories for logs, locks and the like. The sandbox gets private writable ones, without the user's content. */
  private?: string[];
  /** Installed programs. They are shown through the layer, and are not created if they are missing. */
  installs?: string[];
  /** Downloaded packages. They are shown through the layer, or read-only if it is unavailable. */
  packages?: string[];
  /** Caches that the toolchain can rebuild. They are shown through the layer, or start empty if it is unavailable. */
  caches?: string[];
  /** Build output that the toolchain validates by mtime, so a copy of the workspace must not share it. */
  builds?: string[];
  /** Paths that are shown read-only. */
  readable?: string[];
  /** Files that are shown read-only, with their credentials taken out. */
  settings?: string[];
  /** Files that are never shown. Their secrets are masked. */
  credentials?: string[];
  /** Variables that the toolchain needs in a sandbox, unless the user has set them. */
  environment?: Record<string, string>;
  /** If this is set, `environment` applies only to a project that has this file. */
  projectFile?: string;
  /** Variables that keep the toolchain from asking a registry, or from retrying, when there is no network. */
  offline?: Record<string, string>;
  /** Variables that keep it from installing a project anew, with no network, because its copy has another path. */
  offlineAtAnotherPath?: Record<string, string>;
  /** The package manifests in which a project can declare path dependencies. */
  manifests?: string[];
}

export const COMMON_DEFAULTS: Record<string, string> = {
  XDG_CACHE_HOME: "~/.cache",
  XDG_CONFIG_HOME: "~/.config",
  XDG_DATA_HOME: "~/.local/share",
  XDG_STATE_HOME: "~/.local/state",
};

/** The platform's conventional directories for caches, data and config. */
export const SYSTEM_DEFAULTS: Record<string, string> =
  platform.directories === "apple"
    ? {
        OS_CACHE: "~/Library/Caches",
        OS_DATA: "~/Library/Application Support",
        OS_CONFIG: "~/Library/Application Support",
      }
    : { OS_CACHE: "$XDG_CACHE_HOME", OS_DATA: "$XDG_DATA_HOME", OS_CONFIG: "$XDG_CONFIG_HOME" };

const NODE: Toolchain[] = [
  {
    name: "npm",
    programs: ["npm"],
    defaults: {
      npm_config_cache: "~/.npm",
      npm_config_userconfig: "~/.npmrc",
      npm_config_devdir: "$OS_CACHE/node-gyp",
    },
    configured: { npm_config_cache: ["$npm_config_userconfig", /^cache\s*=\s*(.+)/m] },
    private: ["$npm_config_cache"],
    caches: ["$npm_config_cache/_cacache", "$npm_config_cache/_npx", "$npm_config_devdir"],
    readable: ["$NODE_PATH", "$NODE_EXTRA_CA_CERTS"],
    settings: ["$npm_config_userconfig", "$npm_config_globalconfig"],
    offline: { npm_config_fetch_retries: "0" },
  },
  {
    name: "pnpm",
    programs: ["pnpm"],
    defaults: {
      PNPM_HOME: platform.directories === "apple" ? "~/Library/pnpm" : "$XDG_DATA_HOME/pnpm",
      npm_config_store_dir: "$PNPM_HOME/store",
    },
    // .modules.yaml records which store node_modules came from, and pnpm refuses to use any other.
    configured: {
      npm_config_store_dir: ["./node_modules/.modules.yaml", /storeDir"?: "?(\/.*(?:pnpm-store|pnpm\/store))\/v\d+/],
    },
    installs: ["$PNPM_HOME"],
    packages: ["$npm_config_store_dir"],
    caches: ["$OS_CACHE/pnpm"],
    settings: ["$XDG_CONFIG_HOME/pnpm/rc", "$XDG_CONFIG_HOME/pnpm/config.yaml"],
    // pnpm cannot hard-link across mounts, so by default it would create a new store inside the workspace.
    environment: { npm_config_store_dir: "$npm_config_store_dir", pnpm_config_store_dir: "$npm_config_store_dir" },
    projectFile: "pnpm-lock.yaml",
    offline: { pnpm_config_fetch_retries: "0" },
  },
  {
    name: "Yarn",
    programs: ["yarn"],
    defaults: { YARN_CACHE_FOLDER: "$OS_CACHE/yarn", YARN_GLOBAL_FOLDER: "~/.yarn/berry" },
    configured: { YARN_CACHE_FOLDER: ["~/.yarnrc", /^cache-folder\s+"?([^"\n]+)/m] },
    private: ["~/.yarn"],
    installs: ["~/.yarn/bin", "~/.yarn/releases", "$XDG_CONFIG_HOME/yarn/global"],
    packages: ["$YARN_GLOBAL_FOLDER"],
    caches: ["$YARN_CACHE_FOLDER"],
    settings: ["~/.yarnrc", "~/.yarnrc.yml"],
  },
  {
    name: "Bun",
    programs: ["bun"],
    defaults: { BUN_INSTALL: "~/.bun", BUN_INSTALL_CACHE_DIR: "$BUN_INSTALL/install/cache" },
    installs: ["$BUN_INSTALL"],
    caches: ["$BUN_INSTALL_CACHE_DIR"],
    settings: ["~/.bunfig.toml", "$XDG_CONFIG_HOME/.bunfig.toml"],
  },
  { name: "Deno", programs: ["deno"], defaults: { DENO_DIR: "$OS_CACHE/deno" }, packages: ["$DENO_DIR"] },
  {
    name: "corepack",
    programs: ["corepack"],
    defaults: { COREPACK_HOME: "$XDG_CACHE_HOME/node/corepack" },
    packages: ["$COREPACK_HOME"],
  },
  { name: "nvm", defaults: { NVM_DIR: "~/.nvm" }, installs: ["$NVM_DIR", "$XDG_CONFIG_HOME/nvm"] },
  { name: "fnm", defaults: { FNM_DIR: "$OS_DATA/fnm" }, installs: ["$FNM_DIR", "~/.fnm"] },
  { name: "Volta", defaults: { VOLTA_HOME: "~/.volta" }, installs: ["$VOLTA_HOME"] },
  {
    name: "Playwright",
    defaults: { PLAYWRIGHT_BROWSERS_PATH: "$OS_CACHE/ms-playwright" },
    packages: ["$PLAYWRIGHT_BROWSERS_PATH", "$OS_CACHE/ms-playwright-go"],
  },
  {
    name: "Puppeteer",
    defaults: { PUPPETEER_CACHE_DIR: "~/.cache/puppeteer" },
    packages: ["$PUPPETEER_CACHE_DIR"],
  },
  { name: "Cypress", defaults: { CYPRESS_CACHE_FOLDER: "$OS_CACHE/Cypress" }, packages: ["$CYPRESS_CACHE_FOLDER"] },
];

const CONDA_ROOTS = [
  "~/miniconda3",
  "~/miniforge3",
  "~/mambaforge",
  "~/anaconda3",
  "~/micromamba",
  "$XDG_DATA_HOME/mamba",
  "$MAMBA_ROOT_PREFIX",
  "$CONDA_PREFIX",
];
const CONDA_ENVIRONMENTS = [
  ...CONDA_ROOTS.flatMap((root) => [root, `${root}/envs/*`]),
  "$CONDA_ENVS_PATH/*",
  "~/.conda/envs/*",
];

const PYTHON: Toolchain[] = [
  {
    name: "pip",
    programs: ["pip", "pip3"],
    defaults: { PIP_CACHE_DIR: "$OS_CACHE/pip", PYTHONUSERBASE: "~/.local" },
    installs: ["$VIRTUAL_ENV", "$PYTHONUSERBASE/lib", "~/Library/Python"],
    caches: ["$PIP_CACHE_DIR"],
    readable: ["$PYTHONPATH", "$PYTHONHOME", "$PIP_CERT", "$PIP_FIND_LINKS", "$REQUESTS_CA_BUNDLE"],
    settings: ["$PIP_CONFIG_FILE", "$OS_CONFIG/pip/pip.conf", "~/.pip/pip.conf"],
    credentials: ["~/.pypirc", "~/.netrc"],
    manifests: ["pyproject.toml", "setup.py", "requirements.txt", "requirements-dev.txt", "Pipfile"],
  },
  {
    name: "uv",
    programs: ["uv"],
    defaults: {
      UV_CACHE_DIR: "$XDG_CACHE_HOME/uv",
      UV_PYTHON_INSTALL_DIR: "$XDG_DATA_HOME/uv/python",
      UV_TOOL_DIR: "$XDG_DATA_HOME/uv/tools",
    },
    installs: ["$UV_PYTHON_INSTALL_DIR", "$UV_TOOL_DIR", "$UV_PROJECT_ENVIRONMENT"],
    caches: ["$UV_CACHE_DIR"],
    settings: ["$UV_CONFIG_FILE", "$XDG_CONFIG_HOME/uv/uv.toml"],
    // uv cannot hard-link across mounts, and warns each time that it falls back to copying.
    environment: { UV_LINK_MODE: "copy" },
    offline: { UV_OFFLINE: "1" },
    offlineAtAnotherPath: { UV_NO_SYNC: "1" },
  },
  {
    name: "Poetry",
    programs: ["poetry"],
    defaults: {
      POETRY_CACHE_DIR: "$OS_CACHE/pypoetry",
      POETRY_CONFIG_DIR: "$OS_CONFIG/pypoetry",
      POETRY_HOME: "$OS_DATA/pypoetry",
    },
    configured: {
      POETRY_CACHE_DIR: ["$POETRY_CONFIG_DIR/config.toml", /^cache-dir\s*=\s*"(.+)"/m],
      POETRY_VIRTUALENVS_PATH: ["$POETRY_CONFIG_DIR/config.toml", /^path\s*=\s*"(.+)"/m],
    },
    installs: ["$POETRY_HOME"],
    packages: ["$POETRY_CACHE_DIR", "$POETRY_VIRTUALENVS_PATH"],
    settings: ["$POETRY_CONFIG_DIR/config.toml"],
    credentials: ["$POETRY_CONFIG_DIR/auth.toml"],
  },
  {
    name: "virtualenv",
    defaults: { WORKON_HOME: "$XDG_DATA_HOME/virtualenvs" },
    installs: ["$WORKON_HOME", "~/.virtualenvs", "$OS_DATA/hatch", "$OS_DATA/pdm"],
    caches: ["$OS_DATA/virtualenv", "$OS_CACHE/virtualenv", "$OS_CACHE/pdm", "$OS_CACHE/pipenv"],
    // People export a project's secrets from these.
    settings: ["$WORKON_HOME", "~/.virtualenvs"].flatMap((root) =>
      ["postactivate", "*/bin/activate", "*/bin/preactivate", "*/bin/postactivate"].map((name) => `${root}/${name}`),
    ),
  },
  { name: "pyenv", defaults: { PYENV_ROOT: "~/.pyenv" }, installs: ["$PYENV_ROOT"], readable: ["~/.python-version"] },
  {
    name: "conda",
    programs: ["conda", "mamba", "micromamba"],
    private: ["~/.conda", "~/.mamba"],
    installs: [...CONDA_ROOTS, "$CONDA_ENVS_PATH", "~/.conda/envs"],
    packages: ["~/.conda/pkgs", "$CONDA_PKGS_DIRS"],
    settings: [
      "~/.condarc",
      "~/.mambarc",
      "$CONDARC",
      // An environment's variables are kept in these.
      ...CONDA_ENVIRONMENTS.flatMap((root) => [`${root}/conda-meta/state`, `${root}/etc/conda/activate.d`]),
    ],
  },
  {
    name: "pre-commit",
    programs: ["pre-commit"],
    defaults: { PRE_COMMIT_HOME: "$XDG_CACHE_HOME/pre-commit" },
    packages: ["$PRE_COMMIT_HOME"],
  },
];

/** Java gets the home directory from the OS account, not from $HOME. $JAVA_USER_HOME is Qi's placeholder for that. */
const JVM: Toolchain[] = [
  {
    name: "Java",
    readable: ["$JAVA_HOME", "~/.jdks", "~/Library/Java/JavaVirtualMachines", "$ANDROID_HOME", "$ANDROID_SDK_ROOT"],
  },
  {
    name: "Maven",
    programs: ["java"],
    defaults: { MAVEN_USER_HOME: "$JAVA_USER_HOME/.m2", MAVEN_REPOSITORY: "$MAVEN_USER_HOME/repository" },
    configured: { MAVEN_REPOSITORY: ["$MAVEN_USER_HOME/settings.xml", /<localRepository>\s*([^<$]+?)\s*</] },
    private: ["$MAVEN_USER_HOME"],
    packages: ["$MAVEN_REPOSITORY", "$MAVEN_USER_HOME/wrapper"],
    readable: ["$MAVEN_HOME", "$M2_HOME"],
    settings: ["$MAVEN_USER_HOME/settings.xml", "$MAVEN_USER_HOME/toolchains.xml", "~/.mavenrc"],
    credentials: ["$MAVEN_USER_HOME/settings-security.xml"],
  },
  {
    name: "Gradle",
    programs: ["java"],
    defaults: { GRADLE_USER_HOME: "$JAVA_USER_HOME/.gradle" },
    private: ["$GRADLE_USER_HOME"],
    packages: ["$GRADLE_USER_HOME/caches", "$GRADLE_USER_HOME/wrapper", "$GRADLE_USER_HOME/jdks"],
    settings: [
      "$GRADLE_USER_HOME/gradle.properties",
      "$GRADLE_USER_HOME/init.gradle",
      "$GRADLE_USER_HOME/init.gradle.kts",
      "$GRADLE_USER_HOME/init.d",
    ],
    manifests: ["settings.gradle", "settings.gradle.kts"],
  },
  { name: "SDKMAN", defaults: { SDKMAN_DIR: "~/.sdkman" }, installs: ["$SDKMAN_DIR"] },
];

const OTHERS: Toolchain[] = [
  {
    name: "git",
    defaults: { GIT_CONFIG_GLOBAL: "~/.gitconfig" },
    readable: ["$XDG_CONFIG_HOME/git/ignore", "$XDG_CONFIG_HOME/git/attributes", "$GIT_SSL_CAINFO"],
    settings: ["$GIT_CONFIG_GLOBAL", "$XDG_CONFIG_HOME/git/config", "/etc/gitconfig"],
    credentials: ["~/.git-credentials", "$XDG_CONFIG_HOME/git/credentials", "$XDG_CONFIG_HOME/gh/hosts.yml"],
  },
  {
    name: "asdf",
    defaults: { ASDF_DATA_DIR: "~/.asdf" },
    installs: ["$ASDF_DATA_DIR", "$ASDF_DIR"],
    readable: ["~/.tool-versions"],
    settings: ["~/.asdfrc"],
  },
  {
    name: "mise",
    defaults: {
      MISE_DATA_DIR: "$XDG_DATA_HOME/mise",
      MISE_STATE_DIR: "$XDG_STATE_HOME/mise",
      MISE_CACHE_DIR: "$OS_CACHE/mise",
      MISE_CONFIG_DIR: "$XDG_CONFIG_HOME/mise",
    },
    installs: ["$MISE_DATA_DIR", "$MISE_STATE_DIR"],
    caches: ["$MISE_CACHE_DIR"],
    settings: ["$MISE_CONFIG_DIR/config.toml"],
  },
  {
    name: "Cargo",
    programs: ["cargo"],
    defaults: { CARGO_HOME: "~/.cargo" },
    configured: { CARGO_TARGET_DIR: ["$CARGO_HOME/config.toml", /^target-dir\s*=\s*"(.+)"/m] },
    sharedWithMembers: { CARGO_TARGET_DIR: ["Cargo.toml", "target"] },
    private: ["$CARGO_HOME"],
    installs: ["$CARGO_HOME/bin"],
    packages: ["$CARGO_HOME/registry", "$CARGO_HOME/git"],
    builds: ["$CARGO_TARGET_DIR"],
    readable: ["$CARGO_HOME/env", "$CARGO_HTTP_CAINFO"],
    settings: ["$CARGO_HOME/config.toml", "$CARGO_HOME/config"],
    credentials: ["$CARGO_HOME/credentials.toml", "$CARGO_HOME/credentials"],
    offline: { CARGO_NET_OFFLINE: "true" },
    manifests: ["Cargo.toml"],
  },
  { name: "rustup", defaults: { RUSTUP_HOME: "~/.rustup" }, installs: ["$RUSTUP_HOME"] },
  {
    name: "Go",
    programs: ["go"],
    defaults: {
      GOENV: "$OS_CONFIG/go/env",
      GOPATH: "~/go",
      GOMODCACHE: "$GOPATH/pkg/mod",
      GOBIN: "$GOPATH/bin",
      GOCACHE: "$OS_CACHE/go-build",
    },
    configured: {
      GOPATH: ["$GOENV", /^GOPATH=(.+)/m],
      GOMODCACHE: ["$GOENV", /^GOMODCACHE=(.+)/m],
      GOBIN: ["$GOENV", /^GOBIN=(.+)/m],
      GOCACHE: ["$GOENV", /^GOCACHE=(.+)/m],
    },
    packages: ["$GOMODCACHE", "$GOPATH/pkg/sumdb", "$GOBIN"],
    caches: ["$GOCACHE", "$OS_CACHE/golangci-lint"],
    readable: ["$GOROOT"],
    settings: ["$GOENV"],
    manifests: ["go.mod", "go.work"],
  },
  {
    name: "ccache",
    programs: ["ccache"],
    defaults: { CCACHE_DIR: "$OS_CACHE/ccache", SCCACHE_DIR: "$OS_CACHE/sccache" },
    installs: ["~/.ccache"],
    caches: ["$CCACHE_DIR", "$SCCACHE_DIR"],
    settings: ["$XDG_CONFIG_HOME/ccache/ccache.conf"],
  },
  {
    name: "C and C++",
    installs: ["$VCPKG_ROOT"],
    readable: ["$CMAKE_PREFIX_PATH", "$PKG_CONFIG_PATH", "$LD_LIBRARY_PATH", "$LIBRARY_PATH", "$CPATH"],
  },
  {
    name: "Ruby",
    programs: ["ruby"],
    defaults: { RBENV_ROOT: "~/.rbenv", rvm_path: "~/.rvm", BUNDLE_USER_HOME: "~/.bundle" },
    private: ["~/.gem", "$BUNDLE_USER_HOME"],
    installs: ["$RBENV_ROOT", "$rvm_path", "~/.rubies", "$GEM_PATH"],
    packages: ["$GEM_HOME", "$BUNDLE_PATH", "~/.gem/ruby", "$XDG_DATA_HOME/gem/ruby"],
    caches: ["$BUNDLE_USER_HOME/cache"],
    readable: ["~/.ruby-version"],
    settings: ["~/.gemrc", "$BUNDLE_USER_HOME/config"],
    credentials: ["~/.gem/credentials", "$XDG_DATA_HOME/gem/credentials"],
    manifests: ["Gemfile"],
  },
  {
    name: ".NET",
    programs: ["dotnet"],
    defaults: { NUGET_PACKAGES: "~/.nuget/packages" },
    private: ["~/.nuget", "~/.templateengine", "~/.aspnet"],
    installs: ["$DOTNET_ROOT"],
    packages: ["~/.dotnet", "$NUGET_PACKAGES"],
    caches: ["$XDG_DATA_HOME/NuGet"],
    settings: ["~/.nuget/NuGet/NuGet.Config"],
    credentials: ["~/.dotnet/corefx"],
  },
  {
    name: "the system",
    // Chromium does not start if it cannot write in the last three.
    private: [
      "$XDG_DATA_HOME",
      "$XDG_STATE_HOME",
      "~/.pki",
      "$XDG_CONFIG_HOME/chromium",
      "$XDG_CONFIG_HOME/google-chrome",
    ],
    readable: [
      "$SSL_CERT_FILE",
      "$SSL_CERT_DIR",
      "$CURL_CA_BUNDLE",
      "$XDG_DATA_HOME/fonts",
      "~/.fonts",
      "~/Library/Fonts",
    ],
    credentials: ["~/.aws/credentials", "~/.docker/config.json", "~/.pgpass"],
  },
];

export const TOOLCHAINS: readonly Toolchain[] = [...NODE, ...PYTHON, ...JVM, ...OTHERS];
