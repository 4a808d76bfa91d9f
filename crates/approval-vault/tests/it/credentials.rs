//! A vault as the source of an adapter's credentials.

use approval_core::{Adapter, Approved, Code, CredentialSpec, Credentials, Failure, Receipt, async_trait, probe};

use crate::Fixture;

/// Logs in with the credential of this name.
struct Login(&'static str);

#[async_trait]
impl Adapter for Login {
    fn name(&self) -> &str {
        "login"
    }

    fn classes(&self) -> Vec<&str> {
        vec!["mail"]
    }

    fn credentials(&self) -> Vec<CredentialSpec> {
        vec![CredentialSpec::config(self.0, "What to log in with")]
    }

    async fn probe(&self, credentials: &Credentials) -> Result<Option<String>, Failure> {
        Ok(Some(credentials.get(self.0)?.expose().into()))
    }

    async fn act(&self, _: &Approved) -> Result<Receipt, Failure> {
        Err(Failure::refused("login-only", "it only logs in"))
    }
}

#[tokio::test]
async fn an_adapter_gets_what_is_stored_and_never_the_gates_own() {
    let mut fixture = Fixture::new();
    fixture.vault.update(|entries| entries.set("approval.owner", "the owner's key")).unwrap();
    assert_eq!(probe(&Login("smtp.password"), &fixture.vault).await.unwrap().as_deref(), Some("hunter2"));
    for name in ["smtp.user", "approval.owner"] {
        assert_eq!(probe(&Login(name), &fixture.vault).await.unwrap_err().code, Code::CredentialUnavailable);
    }
}
