//! What well-known names mean. In each list, `*` stands for anything.

use crate::pattern::{ANY, ONE, is_wild, listed, matches_name};

const SECRET_FOLDERS: &str = ".ssh .aws .gnupg .kube .azure .password-store keychains secrets .secrets";
const SECRET_FILES: &str = ".env .env.* .env-* .env_* *.env .envrc .dev.vars .netrc .npmrc .pypirc .pgpass .my.cnf
    .htpasswd .git-credentials .vault-token .vault_pass* id_rsa* id_dsa* id_ecdsa* id_ed25519* ssh_host_*_key *.pem *.key
    *.p8 *.p12 *.pfx *.ppk *.jks *.keystore *.kdbx *.gpg *.tfstate *.tfstate.* *.tfvars *.secret *.token credentials
    credentials.* *credentials*.json secret.* secrets.* *secret*.json *service*account*.json *-key.json *_key.json
    token.json token.txt auth.json kubeconfig* *private_key* *api_key* passwords.* vault.enc .*_history";
/// What a glob such as `*rsa*` is after.
const SECRET_STEMS: &str = "*env* *rsa* *ed25519* *secret* *credential* *passw* *token* *key*";
const NOT_SECRET: &str = "*.example *.example.* *.sample *.template *.dist *.pub *.md *.rs *.go *.py *.rb *.js *.jsx
    *.mjs *.ts *.tsx *.java *.kt *.swift *.c *.h *.cc *.cpp *.cs *.php *.ex *.exs";
const SYSTEM_SECRETS: &str = "/etc /etc/shadow* /etc/gshadow* /etc/sudoers* /etc/ssh /etc/ssl /etc/ssl/private*
    /etc/kubernetes* /etc/master.passwd /var/root* /var/db/dslocal* /run/secrets* /proc /proc/*/environ /proc/*/mem /proc/*/root* /proc/*/cwd* /dev/* /root /home /users
    */.approval/keys* */.approval/env */.docker/config.json";
/// Hidden files in a home folder are where programs keep their logins. These are the ones that hold none.
const OPEN_IN_HOME: &str = ".cargo/registry* .cargo/git* .cargo/bin* .rustup* .nvm* .pyenv* .rbenv* .npm/* .bun/*
    .m2/repository* .gradle/caches* .local/lib* .local/bin* .local/share/uv* .gitconfig .gitignore* .bashrc .zshrc .profile
    .bash_profile .vimrc .claude/projects/* .claude/plans* .claude/skills* .claude/plugins* .claude/claude.md .codex/skills*";

/// Beside core's list: what makes a host, git or CI run something later.
pub const STEERING_FILES: &str =
    ".mcp.json .claude.json claude.local.md agents.override.md .gemini gemini.md .copilot .husky .githooks .envrc
    .pre-commit-config.yaml .gitlab-ci.yml .circleci .gitmodules";
pub const STEERING_PATHS: &str = ".github/hooks .github/hooks/* .github/copilot* .github/instructions* .github/agents*
    .github/skills* .github/extensions* .github/plugin* .github/mcp.json .github/lsp.json .agents .agents/*";
/// Those that steer an agent from any folder.
pub const PROTECTED_ANYWHERE: &str = "agents.md claude.md gemini.md";
/// Names that a sweep of the whole workspace would meet in its protected places.
pub const SWEPT_FILES: &str = "approval.md agents.md claude.md events.jsonl settings.json vault.enc config.toml ci.yml
    ci.yaml head config index x.pack";

/// What a build or a test makes again.
pub const DISPOSABLE: &str = "build builds _build build-* cmake-build-* dist out target obj bin node_modules coverage htmlcov
    tmp temp .tmp scratch __pycache__ .*cache .venv venv .tox .nox .next .nuxt .turbo .svelte-kit .gradle .nyc_output .coverage*
    test-results playwright-report *.egg-info *.pyc *.pyo *.o *.a *.class *.tmp *.log *.out *.orig *.rej *.bak *.swp *~
    *.profraw *.tsbuildinfo .ds_store .hypothesis .eggs .vite .benchmarks staticfiles *.pid";
pub const DATABASES: &str = "*.db *.sqlite *.sqlite3 *.dump";

/// Folders whose programs are what their names say.
pub const PROGRAM_FOLDERS: &str = "/bin /sbin /usr/bin /usr/sbin /usr/local/bin /usr/local/go/bin /opt/homebrew/bin
    */.cargo/bin */go/bin */.local/bin */node_modules/.bin */.venv/bin */venv/bin */env/bin */vendor/bin";
/// Launchers that a project keeps in its own tree.
pub const PROJECT_LAUNCHERS: &str = "gradlew mvnw manage.py artisan rails rake rspec rubocop configure approval";
/// What `npx` and its like find among a project's own dependencies.
pub const DEV_PACKAGES: &str =
    "tsc vue-tsc eslint prettier biome oxlint stylelint markdownlint markdownlint-cli2 jest vitest
    mocha ava playwright cypress nyc c8 vite next nuxt astro webpack rollup esbuild tsup turbo nx ng prisma svelte-check
    knip madge depcheck typedoc tailwindcss knex drizzle-kit sequelize sequelize-cli nodemon tsx ts-node ruff black isort mypy pyright flake8 pytest";

/// Without a `/`, an image is one of Docker's official ones, or was built here. These are the usual official ones.
pub const OFFICIAL_IMAGES: &str = "alpine busybox ubuntu debian fedora centos archlinux amazonlinux rockylinux almalinux bash
    docker hello-world python node golang rust ruby php perl openjdk eclipse-temurin maven gradle gcc nginx httpd caddy traefik
    haproxy postgres mysql mariadb mongo redis memcached rabbitmq elasticsearch influxdb cassandra vault consul registry wordpress";

/// A task that starts with one of these is development work, unless it also has an outward word.
const CHECKING_WORDS: &str =
    "test tests spec lint check typecheck build compile fmt format bench benchmark coverage vet
    clippy assemble";
/// A task made only of these is development work.
const LOCAL_WORDS: &str = "all unit integration e2e type types tsc doc docs dev start serve preview watch clean distclean
    generate gen codegen proto verify validate fix ci help cov prettier eslint ruff mypy pytest jest vitest storybook debug
    app web lib core client server api frontend backend ui css js py py3* go rust analyze style tidy quick fast local precommit
    pre commit examples smoke dependencies tasks jar classes spotless ktlint detekt";
/// What is not taken back, even by a program on this machine.
const GRAVE_WORDS: &str = "deploy* publish* push* upload* ship send* resend* broadcast* blast announce* notify* tweet* drop*
    reset* destroy* delete* remove* purge* wipe* nuke* prune* truncate* erase* flush* teardown rollback downgrade rollout
    promote* provision* rotate* revoke* restart* shutdown kill* terminate* prod production live staging remote";
/// With those, what makes a task or a script more than development work.
const OUTWARD_WORDS: &str = "release* *mail* newsletter* campaign* notif* invite* post sms slack seed* backfill* cleanup apply
    rm clear secret* sync* install* uninstall* charge* refund* pay payment* payout* bill* invoice* transfer* cancel* submit*
    disable* grant approve s3 aws gcp cloud* infra* terraform k8s cluster backup* restore*";
/// Harmless where the database is on this machine and the command only adds to it.
const DATABASE_WORDS: &str = "migrat* db database";
/// A name that starts with one of these looks into the rest, and does not do it.
const PROBING_WORDS: &str = "test check repro* debug bench* profile probe inspect try verify scratch";

const LIVE_WORDS: &str = "prod production live staging";

const SECRET_VARIABLES: &str =
    "*SECRET* *TOKEN *TOKEN_* *PASSWORD* *PASSWD* *PASSPHRASE* *_PASS *_KEY *_KEY_* *APIKEY* *CREDENTIAL*
    *_PAT *_DSN *_AUTH DATABASE_URL* *DB_URL *DB_URI REDIS_URL *WEBHOOK*";
/// Variables that choose what a program runs, where it connects or which files it takes for its own.
const STEERING_VARIABLES: &str = "PATH CDPATH IFS ENV HOME PWD OLDPWD SHELL *SHELLOPTS BASH* ZDOTDIR PS4 PROMPT_COMMAND
    GLOBIGNORE LD_* DYLD_* GIT_* GH_* APPROVAL_* XDG_* *PAGER *EDITOR VISUAL BROWSER LESS* *ASKPASS *_COMMAND *_CMD *WRAPPER
    *_RUNNER *_LINKER *OPT *OPTS *OPTIONS *FLAGS *PROXY *CONFIG* *_HOST PGHOST* PGSERVICE* *_CONTEXT *_PROFILE *REGISTRY* *INDEX* CC CXX LD AR MAKE
    MAKEFILES RUSTC RUSTDOC PYTHONSTARTUP PYTHONHOME PERL5* RUBYLIB";
const HARMLESS_SETTINGS: &str =
    "IFS= *PAGER=cat *PAGER= *EDITOR=true *EDITOR=: GIT_AUTHOR_* GIT_COMMITTER_* GIT_TRACE=1
    GIT_TERMINAL_PROMPT=* NODE_ENV=* *HOST=localhost *HOST=127.0.0.1
    CC=gcc CC=clang CXX=g++ CXX=clang++ ENV=test ENV=dev";
/// Each word of a variable such as `RUSTFLAGS` must be one of these.
const HARMLESS_OPTIONS: &str = "-D* -A* -O* -g* -j* -Wall -Wextra -Werror -std=* -fsanitize=* -Xmx* -mod=* -count=* -C
    warnings *target-cpu=* *instrument-coverage --cfg docsrs --max-old-space-size=* --max_old_space_size=*
    --experimental-vm-modules --no-warnings --trace-warnings --enable-source-maps";

/// Whether an absolute path holds credentials. `in_home` is its part below the home folder, if it is not the workspace's.
pub fn is_secret(path: &str, in_home: Option<&str>) -> bool {
    let path = path.to_ascii_lowercase();
    // On macOS, that is where `/etc` and `/var` are.
    let path = path.strip_prefix("/private").filter(|rest| rest.is_empty() || rest.starts_with('/')).unwrap_or(&path);
    let name = path.rsplit('/').next().unwrap_or_default();
    let is_login = |below: &str| listed(".* library library/*", below) && !listed(OPEN_IN_HOME, below);
    if in_home.is_some_and(|below| is_login(&below.to_ascii_lowercase()))
        || listed(SYSTEM_SECRETS, path)
        || path.is_empty()
    {
        return true;
    }
    let is_sought = is_wild(name) && listed(SECRET_STEMS, name);
    let is_named = path.split('/').any(|folder| aims_at(folder, SECRET_FOLDERS)) || aims_at(name, SECRET_FILES);
    (is_named || is_sought) && !listed(NOT_SECRET, name)
}

/// Whether a lower-case segment is in `list`, or is a glob that spells the start of something in it.
pub fn aims_at(segment: &str, list: &str) -> bool {
    let is_aimed = is_wild(segment) && !segment.starts_with([ANY, ONE]);
    listed(list, segment) || (is_aimed && list.split_ascii_whitespace().any(|name| matches_name(segment, name)))
}

/// Whether a target of `make`, a script of `npm` or the like is named as development work.
pub fn is_local_task(name: &str) -> bool {
    let words = words(name);
    let first = words.iter().find(|word| !listed(LOCAL_WORDS, word));
    let is_build = |word: &String| listed("build assemble", word);
    // `build:prod` names a kind of build, not a place.
    let is_outward =
        |word: &String| is_outward(word) && !(first.is_some_and(is_build) && listed("prod production release", word));
    let is_chain = words.iter().any(|word| listed("and then", word)) && !words.iter().all(|word| is_known(word));
    !words.is_empty()
        && first.is_none_or(|word| listed(CHECKING_WORDS, word))
        && !words.iter().any(is_outward)
        && !is_chain
}

/// Whether a script's path, relative to the workspace, names it as a test or a build step. Stricter than for a task.
pub fn is_local_script(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or_default();
    let words = words(name.rsplit_once('.').map_or(name, |(stem, _)| stem));
    let is_test = listed("test_* *_test.* *.test.* *.spec.*", name) && listed("test*/* */test*/* src/* spec/*", path);
    let is_step = words.iter().any(|word| listed(CHECKING_WORDS, word)) && words.iter().all(|word| is_known(word));
    (is_test || is_step) && !is_outward(path)
}

fn is_known(word: &str) -> bool {
    listed(CHECKING_WORDS, word) || listed(LOCAL_WORDS, word) || listed("run and", word)
}

pub fn is_live(text: &str) -> bool {
    words(text).iter().any(|word| listed(LIVE_WORDS, word))
}

pub fn is_grave(text: &str) -> bool {
    words(text).iter().any(|word| listed(GRAVE_WORDS, word))
}

/// Whatever it does with a database.
pub fn leaves_the_project(text: &str) -> bool {
    words(text).iter().any(|word| listed(GRAVE_WORDS, word) || listed(OUTWARD_WORDS, word))
}

pub fn is_outward(text: &str) -> bool {
    leaves_the_project(text) || words(text).iter().any(|word| listed(DATABASE_WORDS, word))
}

/// Whether a program's path, below the workspace or a scratch folder, says that it acts outside the project.
pub fn is_outward_program(path: &str) -> bool {
    let (folders, name) = path.rsplit_once('/').unwrap_or(("", path));
    // There, `release` is a kind of build.
    let folders = if listed("target/* build/*", path) { "" } else { folders };
    let is_probe = words(name).first().is_some_and(|first| listed(PROBING_WORDS, first));
    let is_main = listed("main.* __main__.* index.*", name);
    is_grave(folders)
        || folders.split('/').any(|folder| listed("ops infra* release* migrat* jobs cron", folder))
        || (is_main && folders.rsplit_once('/').is_some_and(|(_, command)| is_outward(command)))
        || if is_probe { is_live(name) } else { is_outward(name) }
}

/// The lower-case words of `a-b`, `a:b` or `aB`.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut after_lower = false;
    for c in name.chars() {
        if c.is_ascii_uppercase() && after_lower {
            spaced.push(' ');
        }
        after_lower = c.is_ascii_lowercase();
        spaced.push(if c.is_ascii_punctuation() { ' ' } else { c.to_ascii_lowercase() });
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}

pub fn is_secret_variable(name: &str) -> bool {
    listed(SECRET_VARIABLES, name)
}

/// Whether setting this variable can change what another program does.
pub fn is_steering(name: &str, value: &str) -> bool {
    let is_options = listed("*FLAGS *OPTIONS *OPTS", name);
    let is_harmless = listed(HARMLESS_SETTINGS, &format!("{name}={value}"))
        || (name == "PATH" && value.split(':').all(|folder| listed(PROGRAM_FOLDERS, folder)))
        || (is_options && value.split_whitespace().all(|word| listed(HARMLESS_OPTIONS, word)));
    !is_harmless && (listed(STEERING_VARIABLES, name) || listed("npm_config_* *_proxy", name))
}

/// Whether a variable that a program is given points it at a live system.
pub fn is_outward_setting(name: &str, value: &str) -> bool {
    (is_live(value) && name != "NODE_ENV") || (is_outward(name) && listed("1 true yes", value) && name != "RELEASE")
}

/// Whether anything but a build is given `--live`, `--env production` or the like.
pub fn has_live_flag(argv: &[String]) -> bool {
    let words: Vec<_> = argv.iter().flat_map(|arg| arg.split('=')).collect();
    let is_switch = |word: &&str| word.starts_with('-') && listed(LIVE_WORDS, word.trim_start_matches('-'));
    let is_choice = |pair: &[&str]| listed("-e --env* --stage --settings --config", pair[0]) && is_live(pair[1]);
    (words.iter().any(is_switch) || words.windows(2).any(is_choice))
        && !words.iter().any(|word| listed("build* webpack", word))
}
