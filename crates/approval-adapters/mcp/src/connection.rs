//! Keeping one session with a server, and opening another when it has ended.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::Duration,
};

use approval_core::{
    CredentialSpec, Credentials, Digest, Failure, Secret,
    plugin::PinnedProgram,
    policy::{McpServer, Reach, Variable},
};
use approval_http::Authorizer;
use tokio::{task::spawn_blocking, time::timeout};

use crate::{
    http::Http,
    locked,
    pipes::Pipes,
    session::{Listing, Session, Transport},
};

/// A launcher may first have to fetch the server.
const START_TIME: Duration = Duration::from_secs(60);
const LIST_TIME: Duration = Duration::from_secs(15);

type Environment = BTreeMap<String, Secret>;

pub struct Connection {
    server: McpServer,
    workspace: PathBuf,
    authorizer: Arc<Authorizer>,
    /// With the variables that it was started with.
    open: Mutex<Option<(Arc<Session>, Environment)>>,
    /// What a server printed that then did not answer.
    last_words: Mutex<String>,
}

impl Connection {
    pub fn new(server: &McpServer, workspace: &Path) -> Self {
        let auth = if let Some(Reach::Url { auth, .. }) = &server.reach { auth.as_deref().cloned() } else { None };
        let (authorizer, (open, last_words)) = (Authorizer::new(&server.name, auth).into(), Default::default());
        Self { server: server.clone(), workspace: workspace.into(), authorizer, open, last_words }
    }

    /// Whether it would be the same for `server`.
    pub fn reaches(&self, server: &McpServer) -> bool {
        (&self.server.command, &self.server.reach) == (&server.command, &server.reach)
    }

    pub fn credentials(&self) -> Vec<CredentialSpec> {
        if let Some(Reach::Url { auth: Some(auth), .. }) = &self.server.reach {
            return auth.credentials();
        }
        let by_entry: BTreeMap<_, _> = self
            .variables()
            .filter_map(
                |(name, variable)| if let Variable::Secret(entry) = variable { Some((entry, name)) } else { None },
            )
            .collect();
        by_entry.into_iter().map(|(entry, name)| CredentialSpec::secret(entry, format!("Value of {name}"))).collect()
    }

    pub fn session(&self) -> Option<Arc<Session>> {
        locked(&self.open).as_ref().map(|(session, _)| session.clone()).filter(|session| session.is_open())
    }

    /// Connects if it must. Call it for one caller at a time.
    pub async fn list(&self, credentials: &Credentials) -> Result<Listing, Failure> {
        let environment = self.environment(credentials)?;
        let is_same = |started_with: &Environment| {
            started_with.values().map(Secret::expose).eq(environment.values().map(Secret::expose))
        };
        let kept = self.session().filter(|_| locked(&self.open).as_ref().is_some_and(|(_, with)| is_same(with)));
        let listed = async {
            if let Some(session) = kept {
                match timeout(LIST_TIME, session.list(credentials)).await {
                    Ok(listed) if listed.is_ok() || session.is_open() => return listed,
                    // A server that does one thing at a time is only busy, and ending it would lose that call.
                    Err(_) if session.pipes().is_none_or(Pipes::is_busy) => return Err(silent(LIST_TIME)),
                    _ => {}
                }
            }
            self.open_and_list(environment, credentials).await
        };
        // Listing has no effect.
        listed.await.map_err(
            |failure| if failure.unknown { Failure::temporary(failure.code, failure.message) } else { failure },
        )
    }

    pub fn last_words(&self) -> String {
        locked(&self.last_words).clone()
    }

    /// Returns once a server that was started has gone.
    pub async fn close(&self) {
        let open = locked(&self.open).take();
        if let Some((session, _)) = open {
            let _ = spawn_blocking(move || session.pipes().map(Pipes::end)).await;
        }
    }

    async fn open_and_list(&self, environment: Environment, credentials: &Credentials) -> Result<Listing, Failure> {
        // A call that is under way keeps its session until it has its answer.
        locked(&self.open).take();
        let secrets = self.credentials().into_iter().filter(|spec| spec.secret);
        let given = secrets.filter_map(|spec| credentials.get(&spec.name).ok()).collect();
        let mut session = Session::new(self.transport(&environment).await?, given);
        let listed = async {
            session.open(credentials).await?;
            session.list(credentials).await
        };
        let listed = timeout(START_TIME, listed).await.unwrap_or_else(|_| Err(silent(START_TIME)));
        if listed.is_ok() {
            *locked(&self.open) = Some((session.into(), environment));
        } else {
            let ended = spawn_blocking(move || session.pipes().inspect(|pipes| pipes.end()).map(Pipes::stderr)).await;
            *locked(&self.last_words) = ended.ok().flatten().unwrap_or_default();
        }
        listed
    }

    async fn transport(&self, environment: &Environment) -> Result<Transport, Failure> {
        match self.server.reach {
            Some(Reach::Url { ref url, .. }) => {
                Http::new(&self.server.name, url, self.authorizer.clone()).map(Transport::Http)
            }
            Some(Reach::Command { sha256, .. }) => self.start(sha256, environment.clone()).await.map(Transport::Pipes),
            None => Err(Failure::refused("mcp-config-invalid", "this entry is for the proxy")),
        }
    }

    async fn start(&self, sha256: Digest, environment: Environment) -> Result<Pipes, Failure> {
        let (words, workspace) = (self.server.command.clone(), self.workspace.clone());
        let (program, key) = (PathBuf::from_iter(words.first()), format!("mcp.{}", self.server.name));
        let cannot = format!("{} cannot be started", program.display());
        let started = spawn_blocking(move || {
            let pinned = PinnedProgram::load(&program, sha256, &key, &workspace)?;
            Pipes::start(&pinned, &words, &environment).map_err(|error| error.to_string())
        });
        let started = started.await.unwrap_or_else(|error| Err(error.to_string()));
        started.map_err(|why| Failure::refused("mcp-not-started", format!("{cannot}: {why}")))
    }

    fn environment(&self, credentials: &Credentials) -> Result<Environment, Failure> {
        let value = |(name, variable): (&String, &Variable)| match variable {
            Variable::Secret(entry) => Ok((name.clone(), credentials.get(entry)?)),
            Variable::Plain(text) => Ok((name.clone(), Secret::new(text))),
        };
        self.variables().map(value).collect()
    }

    fn variables(&self) -> impl Iterator<Item = (&String, &Variable)> {
        let env = if let Some(Reach::Command { env, .. }) = &self.server.reach { Some(env) } else { None };
        env.into_iter().flatten()
    }
}

fn silent(time: Duration) -> Failure {
    Failure::temporary("mcp-no-answer", format!("the server did not list its tools in {time:?}"))
}
