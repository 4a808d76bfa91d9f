//! `approval setup channel webhook` and `email`: draft an entry under `notices`, send it a test, and put it in force.

use approval_channels::notices::{Sender, new_secret, vault_name};
use approval_core::{Adapter, Code, Refusal, Secret, json, policy::NoticeFormat, probe, visible_lines};
use clap::Args;

use super::{adapter, answers::Answers, entry::Drafted, http::word};
use crate::{
    context::Context,
    process::block_on,
    prompt,
    reply::{Answer, say},
};

const FORMATS: [&str; 3] = ["webhook", "slack", "ntfy"];

#[derive(Args)]
#[command(after_help = "The URL is a credential, so it is no flag. Without a terminal, it is read from stdin, as in \
                        {\"notices.NAME.url\": \"https://...\"}, with any notices.NAME.secret or notices.NAME.token.")]
pub struct Webhook {
    /// webhook is JSON that is signed by the Standard Webhooks scheme [default: webhook]
    #[arg(long, value_parser = FORMATS)]
    format: Option<String>,
    #[command(flatten)]
    entry: Entry,
}

#[derive(Args)]
pub struct Email {
    /// An address that gets the notices
    #[arg(long, value_name = "ADDRESS")]
    to: Vec<String>,
    /// An address that the relay may send from [default: the first --to]
    #[arg(long, value_name = "ADDRESS")]
    from: Option<String>,
    #[command(flatten)]
    entry: Entry,
}

#[derive(Args)]
struct Entry {
    /// The destination's name. An entry of that name is replaced [default: its format, and any approvers]
    name: Option<String>,
    /// Tell it only of what this approver may decide [default: of everything]
    #[arg(long, value_name = "NAME")]
    approver: Vec<String>,
    /// Quote the beginning of each action, such as a mail's recipients and subject
    #[arg(long)]
    content: bool,
}

impl Webhook {
    pub fn run(mut self, context: &Context) -> Answer {
        context.refuse_agents()?;
        if self.format.is_none() && is_asked(context) {
            let known = |typed: &str| FORMATS.contains(&typed).then(|| typed.into()).ok_or("type one of those".into());
            self.format =
                Some(prompt::until("Format: slack, ntfy, or webhook for signed JSON", Some("webhook"), known)?);
            self.entry.ask()?;
        }
        self.entry.set_up(context, self.format.as_deref().unwrap_or("webhook"), String::new())
    }
}

impl Email {
    pub fn run(mut self, context: &Context) -> Answer {
        context.refuse_agents()?;
        if self.to.is_empty() && is_asked(context) {
            let addresses = |typed: &str| match words(typed) {
                all if !all.is_empty() && all.iter().all(|word| word.contains('@')) => Ok(all),
                _ => Err("type an address such as ana@example.org".into()),
            };
            self.to = prompt::until("The addresses that get notices", None, addresses)?;
            let usual = self.from.as_ref().or(self.to.first()).map(String::as_str);
            self.from = prompt::until("The address that they come from", usual, addresses)?.pop();
            self.entry.ask()?;
        }
        let Some(first) = self.to.first() else {
            return Err(Refusal::new(Code::Usage, "give --to ADDRESS, or run this on a terminal"));
        };
        let from = word(self.from.as_ref().unwrap_or(first));
        self.entry.set_up(context, "email", format!("from: {from}\nto: {}\n", list(&self.to)))
    }
}

impl Entry {
    fn ask(&mut self) -> Result<(), Refusal> {
        if self.approver.is_empty() {
            self.approver =
                words(&prompt::line("The approvers whom it belongs to, or Enter to tell it of everything:")?);
        }
        self.content = self.content || prompt::yes("May notices quote an action, such as its recipients and subject?")?;
        Ok(())
    }

    fn set_up(self, context: &Context, format: &str, addresses: String) -> Answer {
        let workspace = context.workspace()?;
        let owner = context.owner(&workspace)?;
        let Some(unlocked) = &owner.unlocked else {
            let message = "`approval serve` sends the notices, and needs a protected workspace; run `approval protect`";
            return Err(Refusal::new(Code::NotProtected, message));
        };
        let approvers: Vec<_> = self.approver.iter().map(|name| name.trim_start_matches("human:").to_owned()).collect();
        let name = self.name.unwrap_or_else(|| [&[format.to_owned()], &approvers[..]].concat().join("-"));
        let mut yaml = format!("format: {format}\n{addresses}");
        yaml.extend((!approvers.is_empty()).then(|| format!("approvers: {}\n", list(&approvers))));
        yaml.extend(self.content.then_some("content: true\n"));
        let drafted = Drafted::new(&owner, "notices", &name, &yaml)?;
        let destination = drafted.policy.destinations().iter().find(|it| it.name == name);
        let destination = destination.ok_or_else(|| Refusal::new(Code::Usage, "a name has only a-z, 0-9, _ and -"))?;
        let (sender, answers) = (Sender::new(destination.clone()), Answers::over(unlocked.vault.clone()));

        let (secret_name, mut made) = (vault_name(&name, "secret"), None);
        let tried = if let NoticeFormat::Email { from, .. } = &destination.format {
            if answers.get("smtp.host")?.is_none() {
                prompt::require_terminal(context.global.json, "store a relay with `approval setup adapter email`")?;
                say(&visible_lines(&adapter::first_mail(&workspace, unlocked, from)?));
            }
            block_on(probe(&sender, &answers))?
        } else {
            let names: Vec<_> = sender.credentials().into_iter().map(|spec| spec.name).collect();
            let piped = adapter::read_if_piped(context, &names)?;
            if names.contains(&secret_name) && answers.get(&secret_name)?.is_none() {
                let secret = made.insert(new_secret()?);
                answers.set(&secret_name, Some(secret.clone()));
                if piped.is_none() {
                    say(&give_to_receiver(secret));
                }
            }
            adapter::take(&sender, piped, &answers)?
        };
        let mut reply = drafted.apply(&workspace, &owner, is_asked(context))?;
        answers.save()?;

        let stored = answers.get(&secret_name)?;
        let made = made.filter(|made| stored.is_some_and(|stored| stored.expose() == made.expose()));
        reply = reply.followed_by(tried.as_deref().unwrap_or("No test notice was sent."));
        if let Some(secret) = made.as_ref().filter(|_| !is_asked(context)) {
            reply = reply.followed_by(&give_to_receiver(secret));
        }
        let next = format!("Notices go to {name} while `approval serve` runs. It needs no restart.");
        Ok(reply.followed_by(&next).with(json!({"destination": name, "secret": made.as_ref().map(Secret::expose)})))
    }
}

fn give_to_receiver(secret: &Secret) -> String {
    format!("Give the receiver this signing secret, which is not shown again:\n  {}", secret.expose())
}

fn is_asked(context: &Context) -> bool {
    prompt::on_terminal() && !context.global.json
}

fn words(typed: &str) -> Vec<String> {
    typed.split([' ', ',']).filter(|word| !word.is_empty()).map(String::from).collect()
}

fn list(words: &[String]) -> String {
    format!("[{}]", words.iter().map(|text| word(text)).collect::<Vec<_>>().join(", "))
}
