//! A search as a URL holds it, and the form that makes one.

use approval_core::{Code, Refusal, Timestamp};
use approval_workspace::history::{Cursor, Filter};
use maud::{Markup, html};

use crate::web::visit::Visit;

pub struct Query<'a>(pub &'a Visit);

impl Query<'_> {
    pub fn filter(&self, now: Timestamp) -> Result<Filter, Refusal> {
        self.filter_beside(&["before", "after"], now)
    }

    pub fn filter_to_export(&self, now: Timestamp) -> Result<Filter, Refusal> {
        self.filter_beside(&["format"], now)
    }

    fn filter_beside(&self, others: &[&str], now: Timestamp) -> Result<Filter, Refusal> {
        Filter::parse(self.0.fields().filter(|(name, _)| *name != "secret_path" && !others.contains(name)), now)
    }

    pub fn cursor(&self) -> Result<Cursor, Refusal> {
        match (self.0.optional("before")?, self.0.optional("after")?) {
            (None, None) => Ok(Cursor::Newest),
            (Some(position), None) => Ok(Cursor::Before(position)),
            (None, Some(position)) => Ok(Cursor::After(position)),
            (Some(_), Some(_)) => Err(Refusal::new(Code::Usage, "use either before or after")),
        }
    }

    pub fn page(&self, side: &str, position: u64) -> String {
        self.url("history", side, &position.to_string())
    }

    pub fn export(&self, format: &str) -> String {
        self.url("history/export", "format", format)
    }

    fn url(&self, page: &str, name: &str, value: &str) -> String {
        let mut query = form_urlencoded::Serializer::new(String::new());
        format!("{}?{}", self.0.url(page), query.extend_pairs(self.given()).append_pair(name, value).finish())
    }

    fn given(&self) -> impl Iterator<Item = (&str, &str)> {
        Filter::NAMES.into_iter().map(|name| (name, self.0.text(name))).filter(|(_, value)| !value.is_empty())
    }

    pub fn form(&self) -> Markup {
        html! {
            form.search method="get" action=(self.0.url("history")) role="search" {
                .find {
                    input type="search" name="text" value=(self.0.text("text")) aria-label="Text to find"
                        placeholder="Address or subject" autocapitalize="none";
                    button { "Search" }
                }
                details open[self.given().any(|(name, _)| name != "text")] {
                    summary { "Filters" }
                    .filters {
                        (self.input("agent", "Agent", "text"))
                        (self.input("approver", "Approver", "text"))
                        (self.choice("state", "State", &Filter::STATES))
                        (self.choice("verdict", "Review", &Filter::VERDICTS))
                        (self.day("since", "From (UTC)"))
                        (self.day("until", "To (UTC)"))
                        (self.input("class", "Class", "text"))
                    }
                }
                @if self.given().next().is_some() { a.clear href=(self.0.url("history")) { "Clear the search" } }
            }
        }
    }

    fn input(&self, name: &str, label: &str, kind: &str) -> Markup {
        html! { label { (label) input type=(kind) name=(name) value=(self.0.text(name)) autocapitalize="none"; } }
    }

    /// A date field would drop a time or an age that the URL gave.
    fn day(&self, name: &str, label: &str) -> Markup {
        let value = self.0.text(name);
        let is_date = value.is_empty() || format!("{value}T00:00:00Z").parse::<Timestamp>().is_ok();
        self.input(name, label, if is_date { "date" } else { "text" })
    }

    fn choice(&self, name: &str, label: &str, values: &[&str]) -> Markup {
        html! {
            label {
                (label)
                select name=(name) {
                    option value="" { "any" }
                    @for value in values { option selected[*value == self.0.text(name)] { (value) } }
                }
            }
        }
    }
}
