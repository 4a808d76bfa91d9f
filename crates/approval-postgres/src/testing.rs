//! A private PostgreSQL cluster on a loopback port, for this project's tests and benchmarks. Not a stable API.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, missing_docs)]

use std::{
    env, fs,
    net::{TcpListener, TcpStream},
    os::unix::{
        fs::{PermissionsExt, chown},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    thread,
    time::Duration,
};

use tempfile::TempDir;

pub const PASSWORD: &str = "swordfish-of-the-tests";

/// Stopped and deleted when it is dropped, and also when the process is killed.
pub struct Cluster {
    programs: PathBuf,
    folder: TempDir,
    /// The server refuses to run as root, so root runs it as `postgres`.
    owner: Option<(u32, u32)>,
    port: u16,
    cleaner: Option<Child>,
}

impl Cluster {
    pub fn is_installed() -> bool {
        programs().is_some()
    }

    pub fn start() -> Self {
        let programs = programs().expect("install PostgreSQL, or put the folder that holds initdb on PATH");
        let id = |flag| run(Command::new("id").args([flag, "postgres"])).unwrap().parse().unwrap();
        let owner = rustix::process::geteuid().is_root().then(|| (id("-u"), id("-g")));
        let folder = tempfile::Builder::new().prefix("approval-cluster-").tempdir().unwrap();
        let mut cluster = Self { programs, folder, owner, port: free_port(), cleaner: None };
        cluster.give(cluster.folder.path());
        let password = cluster.write("password", PASSWORD);
        let options = ["--no-sync", "--no-locale", "-E", "UTF8", "-U", "gate", "-A", "scram-sha-256", "--pwfile"];
        run(cluster.command("initdb").args(options).arg(password)).unwrap();
        cluster.configure(&format!(
            "listen_addresses = '127.0.0.1'\nport = {}\nunix_socket_directories = ''\n\
             dynamic_shared_memory_type = mmap",
            cluster.port
        ));
        cluster.cleaner = Some(cluster.cleaner());
        cluster.resume();
        cluster
    }

    /// A shell that stops the server once its input closes, which it does however this process ends.
    fn cleaner(&self) -> Child {
        let mut shell = self.as_owner(Command::new("/bin/sh"));
        shell.args(["-c", r#"read -r _; "$0" stop -m immediate; rm -rf -- "$1""#]);
        shell.arg(self.programs.join("pg_ctl")).arg(self.folder.path()).process_group(0);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn url(&self) -> String {
        Self::url_at(self.port)
    }

    /// The URL by way of another loopback port, where a proxy listens.
    pub fn url_at(port: u16) -> String {
        format!("postgres://gate:{PASSWORD}@127.0.0.1:{port}/postgres")
    }

    /// Runs statements as the superuser, and returns the rows or the error as `psql` prints them.
    pub fn sql(&self, sql: &str) -> Result<String, String> {
        run(self.command("psql").args(["-XAtq", "-v", "ON_ERROR_STOP=1", "-c", sql]).arg(self.url()))
    }

    /// Runs statements past the schema's refusal, as the tables' owner could.
    pub fn tamper(&self, sql: &str) {
        let trigger = |state| format!("ALTER TABLE approval.records {state} TRIGGER append_only");
        self.sql(&format!("{}; {sql}; {}", trigger("DISABLE"), trigger("ENABLE ALWAYS"))).unwrap();
    }

    pub fn stop(&self) {
        run(self.command("pg_ctl").args(["stop", "-m", "fast"])).unwrap();
    }

    /// Stops without a checkpoint, so that the next start recovers from the write-ahead log.
    pub fn crash(&self) {
        run(self.command("pg_ctl").args(["stop", "-m", "immediate"])).unwrap();
    }

    pub fn resume(&self) {
        let log = self.folder.path().join("server.log");
        if let Err(error) = run(self.command("pg_ctl").args(["start", "-l"]).arg(&log)) {
            panic!("{error}\n{}", fs::read_to_string(log).unwrap_or_default());
        }
    }

    pub fn restart(&self) {
        self.stop();
        self.resume();
    }

    /// Copies the cluster as it is now, like a standby that then hears no more.
    pub fn make_lagging_standby(&self) {
        run(self.command("pg_basebackup").args(["-D", "standby", "-c", "fast", "--no-sync", "-d"]).arg(self.url()))
            .unwrap();
    }

    /// Loses the primary, and puts that standby at its address.
    pub fn fail_over(&self) {
        self.crash();
        let data = self.folder.path().join("data");
        fs::remove_dir_all(&data).and_then(|()| fs::rename(self.folder.path().join("standby"), &data)).unwrap();
        self.resume();
    }

    /// A PgBouncer in transaction mode, with this many server connections.
    pub fn pooler(&self, size: usize) -> Pooler {
        let (port, users) = (free_port(), self.write("users", &format!("\"gate\" \"{PASSWORD}\"\n")));
        let settings = format!(
            "[databases]\n* = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n\
             unix_socket_dir =\nauth_type = scram-sha-256\nauth_file = {}\npool_mode = transaction\n\
             default_pool_size = {size}\nserver_round_robin = 1\nserver_login_retry = 1\n",
            self.port,
            users.display()
        );
        let mut shell = self.as_owner(Command::new("/bin/sh"));
        shell.args(["-c", r#"PATH=$PATH:/usr/sbin; pgbouncer -q "$0" & read -r _; kill -KILL $!; wait"#]);
        shell.arg(self.write("pgbouncer.ini", &settings)).process_group(0);
        let pooler = Pooler { port, shell: shell.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap() };
        let mut tries = (0..3000).inspect(|_| thread::sleep(Duration::from_millis(10)));
        assert!(tries.any(|_| TcpStream::connect(("127.0.0.1", port)).is_ok()), "install PgBouncer");
        pooler
    }

    /// Adds settings, which hold from the next start.
    pub fn configure(&self, settings: &str) {
        let file = self.folder.path().join("data/postgresql.conf");
        fs::write(&file, format!("{}\n{settings}\n", fs::read_to_string(&file).unwrap())).unwrap();
    }

    /// Writes a file that only the server's user can read.
    pub fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.folder.path().join(name);
        fs::write(&path, text).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
        self.give(&path);
        path
    }

    /// One of PostgreSQL's programs, such as `pg_dump`.
    pub fn command(&self, program: &str) -> Command {
        self.as_owner(Command::new(self.programs.join(program)))
    }

    fn as_owner(&self, mut command: Command) -> Command {
        command.env_clear().env("PATH", "/usr/bin:/bin").env("LC_ALL", "C");
        command.env("PGDATA", self.folder.path().join("data")).current_dir(self.folder.path());
        if let Some((user, group)) = self.owner {
            command.uid(user).gid(group);
        }
        command
    }

    fn give(&self, path: &Path) {
        chown(path, self.owner.map(|owner| owner.0), self.owner.map(|owner| owner.1)).unwrap();
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // Waiting closes its input first.
        drop(self.cleaner.as_mut().map(Child::wait));
    }
}

/// Stopped when it is dropped, and also when the process is killed.
pub struct Pooler {
    port: u16,
    shell: Child,
}

impl Pooler {
    pub fn url(&self) -> String {
        Cluster::url_at(self.port)
    }
}

impl Drop for Pooler {
    fn drop(&mut self) {
        drop(self.shell.wait());
    }
}

fn programs() -> Option<PathBuf> {
    let debian = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let path = env::var_os("PATH").unwrap_or_default();
    let mut folders = env::split_paths(&path).chain(debian.map(|version| version.path().join("bin")));
    let is_complete = |folder: &PathBuf| ["initdb", "pg_ctl", "psql"].iter().all(|name| folder.join(name).exists());
    folders.find(is_complete)
}

/// Below the ports that the system hands out, so that no other socket takes it during a restart.
fn free_port() -> u16 {
    let mut ports = std::iter::repeat_with(|| 20_000 + (getrandom::u32().unwrap() % 12_000) as u16);
    ports.find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}

fn run(command: &mut Command) -> Result<String, String> {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {:?}: {error}", command.get_program()));
    let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}
