//! Login links and sessions. Each is a ticket that a vault key authenticates, so any server with the vault knows it.

use std::time::Duration;

use approval_core::{
    Actor, ActorKind, Code, Digest, OwnerKey, Refusal, Timestamp, json,
    log::{Clock, Commit, SystemClock},
};
use approval_workspace::Unlocked;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use subtle::ConstantTimeEq;

use super::Site;

pub const LINK_LIFE: Duration = Duration::from_secs(10 * 60);
pub const SESSION_LIFE: Duration = Duration::from_secs(7 * 24 * 3600);

/// Mixed into the key, so that changing it ends every login.
const SALT: &str = "approval.web.salt";
const ADDRESS: &str = "approval.web.url";
/// Followed by a ticket's id. The value is the time at which the ticket would have lapsed.
const SPENT: &str = "approval.web.spent.";

pub struct Logins(Unlocked);

#[derive(Clone)]
pub struct Ticket {
    id: String,
    until: Timestamp,
    pub human: Actor,
}

#[derive(Clone)]
pub struct Session {
    pub ticket: Ticket,
    /// The secret part of its pages' paths. A browser sends a cookie to every port of a host, but only under the
    /// cookie's path, so another server there neither receives the cookie nor could use it.
    pub secret_path: String,
    /// What its forms carry.
    pub form_token: String,
}

pub(super) struct Login {
    pub session: Session,
    pub cookie: String,
    /// What lets the browser's next login end this one. It opens nothing.
    pub ender: String,
}

struct Key(Hmac<Sha256>);

impl Logins {
    pub fn new(unlocked: Unlocked) -> Self {
        Self(unlocked)
    }

    /// A link that logs `human` in once, at `url` and nowhere else.
    pub fn link(&self, url: &str, human: &Actor) -> Result<String, Refusal> {
        let site = Site::parse(url)?;
        if human.kind() != ActorKind::Human {
            return Err(Refusal::new(Code::ActorNotHuman, format!("only a human can log in, and {human} is not one")));
        }
        let ticket = self.key(&site)?.write("link", &Ticket::new(human.clone(), LINK_LIFE)?);
        Ok(format!("{}/login/{ticket}", site.origin))
    }

    /// Ends every session, and voids every link.
    pub fn end_all(&self) -> Result<(), Refusal> {
        let salt = random()?;
        self.0.vault.update(|entries| entries.set(SALT, &salt))
    }

    /// Where a server last said that its inbox is.
    pub fn announced(&self) -> Result<Option<String>, Refusal> {
        self.entry(ADDRESS)
    }

    pub(super) fn announce(&self, site: &Site) -> Result<(), Refusal> {
        if self.announced()?.as_ref() == Some(&site.origin) {
            return Ok(());
        }
        self.note_in_vault(ADDRESS, &site.origin)
    }

    /// The ticket of a link that is still good. Looking does not spend it.
    pub(super) fn invited(&self, site: &Site, text: &str) -> Result<Option<Ticket>, Refusal> {
        self.unspent(self.key(site)?.read("link", text, SystemClock.now()))
    }

    /// Spends a link for a session, and ends the sessions of `enders`.
    pub(super) fn log_in(&self, site: &Site, text: &str, enders: &[String]) -> Result<Option<Login>, Refusal> {
        let Some(link) = self.invited(site, text)? else { return Ok(None) };
        let (key, ticket) = (self.key(site)?, Ticket::new(link.human.clone(), SESSION_LIFE)?);
        if !self.spend(&link)? {
            return Ok(None);
        }
        for ender in enders {
            if let Some(earlier) = self.unspent(key.read("ender", ender, SystemClock.now()))? {
                self.spend(&earlier)?;
            }
        }
        let (cookie, ender) = (key.write("session", &ticket), key.write("ender", &ticket));
        Ok(Some(Login { session: key.session(ticket), cookie, ender }))
    }

    /// The session of `secret_path`. Another server on the host can add cookies, so any of them may be the right one.
    pub(super) fn session(
        &self,
        site: &Site,
        secret_path: &str,
        cookies: &[String],
    ) -> Result<Option<Session>, Refusal> {
        let key = self.key(site)?;
        let tickets = cookies.iter().filter_map(|cookie| key.read("session", cookie, SystemClock.now()));
        let found = tickets.map(|ticket| key.session(ticket)).find(|session| same(&session.secret_path, secret_path));
        Ok(self.unspent(found.map(|session| session.ticket))?.map(|ticket| key.session(ticket)))
    }

    /// False if it was spent already. The store, which replicas share, settles a race. The vault remembers too,
    /// because an agent can delete a file store's marks.
    pub(super) fn spend(&self, ticket: &Ticket) -> Result<bool, Refusal> {
        let (mark, mut known) = (ticket.mark(), Ok(true));
        self.0.gate.store().commit(&mut |ledger| {
            known = ledger.payload(&Digest::of(&mark)).map(|found| found.is_some());
            let mut commit = Commit::default();
            commit.payloads.extend(matches!(known, Ok(false)).then(|| mark.clone().into_bytes()));
            commit
        })?;
        self.note_in_vault(&format!("{SPENT}{}", ticket.id), &ticket.until.to_string())?;
        Ok(!known?)
    }

    fn unspent(&self, ticket: Option<Ticket>) -> Result<Option<Ticket>, Refusal> {
        let Some(ticket) = ticket else { return Ok(None) };
        let is_spent = self.entry(&format!("{SPENT}{}", ticket.id))?.is_some()
            || self.0.gate.payload(Digest::of(ticket.mark()))?.is_some();
        Ok((!is_spent).then_some(ticket))
    }

    /// A replica's vault may be mounted read-only, and must still log people in.
    fn note_in_vault(&self, name: &str, value: &str) -> Result<(), Refusal> {
        let has_lapsed = |until: &str| until.parse().is_ok_and(|until: Timestamp| until < SystemClock.now());
        let noted = self.0.vault.update(|entries| {
            let lapsed = entries.iter().filter(|(name, until)| name.starts_with(SPENT) && has_lapsed(until));
            for name in lapsed.map(|(name, _)| name.to_owned()).collect::<Vec<_>>() {
                entries.remove(&name);
            }
            entries.set(name, value)
        });
        noted.or_else(|refusal| if refusal.code == Code::Io { Ok(()) } else { Err(refusal) })
    }

    /// From the signing key, so that copies of a vault agree without being written.
    fn key(&self, site: &Site) -> Result<Key, Refusal> {
        let unprotected = || Refusal::new(Code::VaultRefused, "a login needs a signing key; run `approval protect`");
        let owner = self.0.owner_key.as_ref().map(OwnerKey::to_secret).ok_or_else(unprotected)?;
        let salt = self.entry(SALT)?.unwrap_or_default();
        let keyed = Hmac::new_from_slice(owner.expose().as_bytes());
        let keyed = keyed.map_err(|error| Refusal::new(Code::Internal, error.to_string()))?;
        Ok(Key(keyed.chain_update(format!("approval/web-login/v1\n{salt}\n{}\n", site.origin))))
    }

    fn entry(&self, name: &str) -> Result<Option<String>, Refusal> {
        self.0.vault.read(|entries| entries.get(name).map(str::to_owned))
    }
}

impl Ticket {
    fn new(human: Actor, life: Duration) -> Result<Self, Refusal> {
        Ok(Self { id: random()?, until: SystemClock.now() + life, human })
    }

    fn mark(&self) -> String {
        json!({"spent_login": self.id}).to_string()
    }
}

impl Key {
    fn write(&self, purpose: &str, Ticket { id, until, human }: &Ticket) -> String {
        let body = format!("{id}.{:x}.{}", until.millis(), hex::encode(human.id()));
        format!("{body}.{}", self.tag(purpose, &body))
    }

    fn read(&self, purpose: &str, text: &str, now: Timestamp) -> Option<Ticket> {
        let (body, _) = text.rsplit_once('.').filter(|(body, tag)| same(tag, &self.tag(purpose, body)))?;
        let [id, until, name] = body.split('.').collect::<Vec<_>>().try_into().ok()?;
        let until = Timestamp::from_millis(i64::from_str_radix(until, 16).ok()?);
        let human = format!("human:{}", String::from_utf8(hex::decode(name).ok()?).ok()?).parse().ok()?;
        (now < until).then(|| Ticket { id: id.into(), until, human })
    }

    fn session(&self, ticket: Ticket) -> Session {
        Session { secret_path: self.tag("room", &ticket.id), form_token: self.tag("form", &ticket.id), ticket }
    }

    /// 128 bits, which keeps a link short.
    fn tag(&self, purpose: &str, text: &str) -> String {
        hex::encode(&self.0.clone().chain_update(format!("{purpose}\n{text}")).finalize().into_bytes()[..16])
    }
}

pub(super) fn same(secret: &str, other: &str) -> bool {
    secret.as_bytes().ct_eq(other.as_bytes()).into()
}

fn random() -> Result<String, Refusal> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| Refusal::new(Code::Io, format!("no random numbers: {error}")))?;
    Ok(hex::encode(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ticket_is_good_only_as_written_for_its_purpose_and_until_its_time() {
        let [key, other] = [b"one", b"two"].map(|secret| Key(Hmac::new_from_slice(secret).unwrap()));
        let ticket = Ticket::new("human:zoë".parse().unwrap(), LINK_LIFE).unwrap();
        let (text, before) = (key.write("link", &ticket), ticket.until - Duration::from_millis(1));
        assert_eq!(key.read("link", &text, before).unwrap().human, ticket.human);
        assert!(key.read("link", &text, ticket.until).is_none());
        assert!(key.read("session", &text, before).is_none());
        assert!(other.read("link", &text, before).is_none());
        assert!(key.read("link", &text.replace(&hex::encode("zoë"), &hex::encode("bob")), before).is_none());
    }
}
