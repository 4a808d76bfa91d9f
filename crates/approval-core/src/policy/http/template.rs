//! Text with placeholders, such as `/v1/charges/{charge}`.

use std::fmt;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Template {
    /// Each placeholder's member, with the text before it.
    parts: Vec<(String, String)>,
    end: String,
}

impl Template {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let (mut parts, mut rest) = (Vec::new(), text);
        while let Some((before, after)) = rest.split_once('{').filter(|(before, _)| !before.contains('}')) {
            let Some((member, after)) = after.split_once('}').filter(|(member, _)| is_member(member)) else { break };
            parts.push((before.into(), member.into()));
            rest = after;
        }
        if rest.contains(['{', '}']) {
            return Err(
                "a placeholder is a member's name in braces, such as {id}, and no other brace is allowed".into()
            );
        }
        Ok(Self { parts, end: rest.into() })
    }

    pub fn members(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().map(|(_, member)| member.as_str())
    }

    pub fn fill<E>(&self, value_of: impl Fn(&str) -> Result<String, E>) -> Result<String, E> {
        let mut text = String::new();
        for (before, member) in &self.parts {
            text.extend([before, &value_of(member)?].map(String::as_str));
        }
        Ok(text + &self.end)
    }
}

pub(super) fn is_member(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
}

impl fmt::Display for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.parts.iter().try_for_each(|(before, member)| write!(f, "{before}{{{member}}}"))?;
        f.write_str(&self.end)
    }
}
