//! Finds the policy's blocks where a reader of the Markdown would see them.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};

use crate::document::{Fault, Node, Result, quote};

const POLICY: &str = "approval-policy";
const EXTENSIONS: &str = "approval-extensions";

pub(super) struct Blocks {
    pub policy: Node,
    pub extensions: Option<Node>,
}

struct Fence<'a> {
    info: &'a str,
    start: usize,
    body: String,
    closed: bool,
    nested: bool,
}

pub(super) fn find(markdown: &str) -> Result<Blocks> {
    let fences = visible_fences(markdown);
    let policy = only_block(markdown, &fences, POLICY)?;
    let extensions = only_block(markdown, &fences, EXTENSIONS)?;
    let Some((line, policy)) = policy else {
        let advice = "there is no policy block; add a fence that opens with ```yaml approval-policy";
        return Err(stray(markdown, POLICY, None, "no-block").unwrap_or_else(|| Fault::new("no-block", None, advice)));
    };
    // The extension block is optional, so one that is misspelt or swallowed would drop its restrictions unnoticed.
    if let Some(fault) = stray(markdown, EXTENSIONS, extensions.map(|(line, _)| line), "schema-invalid") {
        return Err(fault);
    }
    Ok(Blocks {
        policy: Node::parse(policy, line)?,
        extensions: extensions.map(|(line, body)| Node::parse(body, line)).transpose()?,
    })
}

/// The lines between the fences of the extension block, counted from 0.
pub(super) fn extension_lines(markdown: &str) -> Option<Range<usize>> {
    let fences = visible_fences(markdown);
    let (first, body) = only_block(markdown, &fences, EXTENSIONS).ok()??;
    Some(first..first + body.lines().count())
}

fn visible_fences(markdown: &str) -> Vec<Fence<'_>> {
    let (mut fences, mut depth, mut in_comment) = (Vec::new(), 0_usize, false);
    let mut events = Parser::new(markdown).into_offset_iter();
    while let Some((event, range)) = events.next() {
        match event {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))) if !in_comment => {
                fences.push(read_fence(markdown, range, depth > 0, &mut events));
            }
            Event::Start(Tag::BlockQuote(_) | Tag::Item) => depth += 1,
            Event::End(TagEnd::BlockQuote(_) | TagEnd::Item) => depth = depth.saturating_sub(1),
            // A comment opened inside another HTML block outlives that block in a browser, but not for the parser.
            Event::Html(html) => match html.rfind("<!--") {
                Some(start) => in_comment = !html[start..].contains("-->"),
                None => in_comment &= !html.contains("-->"),
            },
            _ => {}
        }
    }
    fences
}

fn read_fence<'a>(
    markdown: &'a str,
    whole: Range<usize>,
    nested: bool,
    events: impl Iterator<Item = (Event<'a>, Range<usize>)>,
) -> Fence<'a> {
    let opening = markdown[whole.clone()].lines().next().unwrap_or_default();
    let (mut body, mut body_end) = (String::new(), whole.start + opening.len());
    for (event, range) in events {
        let Event::Text(text) = event else { break };
        body.push_str(&text);
        body_end = range.end;
    }
    let closed = markdown.get(body_end..whole.end).is_some_and(|rest| rest.contains(['`', '~']));
    Fence { info: info_string(opening).unwrap_or_default(), start: whole.start, body, closed, nested }
}

/// The opening line and the body of the block called `name`.
fn only_block<'a>(markdown: &str, fences: &'a [Fence], name: &str) -> Result<Option<(usize, &'a str)>> {
    let line_of = |fence: &Fence| markdown[..fence.start].matches('\n').count() + 1;
    let mut named = fences.iter().filter(|fence| is_named(fence.info, name));
    let Some(fence) = named.next() else { return Ok(None) };
    let line = line_of(fence);
    if let Some(second) = named.next() {
        let advice = format!("a second {name} block; merge it into the one on line {line}");
        Err(Fault::new("multiple-blocks", line_of(second), advice))
    } else if fence.nested {
        Err(Fault::new("no-block", line, format!("the {name} block is inside a quote or a list; move it out")))
    } else if !fence.closed {
        Err(Fault::new("no-block", line, format!("the {name} block is never closed; end it with a matching fence")))
    } else {
        Ok(Some((line, &fence.body)))
    }
}

/// Explains the first line, other than `found`, that looks as if it were meant to open the block called `name`.
fn stray(markdown: &str, name: &str, found: Option<usize>, code: &'static str) -> Option<Fault> {
    let openings = (1..).zip(markdown.lines()).filter_map(|(line, text)| Some((line, info_string(text)?)));
    let (line, info) = openings.filter(|&(line, _)| Some(line) != found).find(|(_, info)| resembles(info, name))?;
    let advice = if is_named(info, name) {
        format!(
            "this {name} block does not count, because it is indented or inside HTML, a comment or another fence; \
             move it out and put a blank line before it, or delete it"
        )
    } else {
        format!("this fence is labelled {}; label it exactly `yaml {name}`", quote(info))
    };
    Some(Fault::new(code, line, advice))
}

fn info_string(line: &str) -> Option<&str> {
    let fence = line.trim_start_matches(|c: char| !c.is_alphabetic() && c != '`' && c != '~');
    (fence.starts_with("```") || fence.starts_with("~~~")).then(|| fence.trim_start_matches(['`', '~']).trim())
}

fn is_named(info: &str, name: &str) -> bool {
    info.split_ascii_whitespace().eq(["yaml", name])
}

fn resembles(info: &str, name: &str) -> bool {
    let letters = |text: &str| text.chars().filter(char::is_ascii_alphabetic).take(80).collect::<String>();
    let (given, wanted) = (letters(info).to_lowercase().replace("yaml", "").replace("yml", ""), letters(name));
    let abbreviated = &wanted[.."approval".len() + 3];
    given.contains(abbreviated) || strsim::osa_distance(&given, &wanted) <= 3
}

#[cfg(test)]
mod tests {
    use crate::policy::{Policy, tests::refusal_of};

    const BLOCK: &str = "```yaml approval-policy\nversion: \"0.1\"\n```\n";
    const EXTENSION: &str = "```yaml approval-extensions\nspend_within: 5m\n```\n";

    #[test]
    fn any_commonmark_fence_will_do() {
        let indented = "  ````  yaml  approval-policy \n  version: \"0.1\"\n  ````";
        let after_comment = format!("<!-- a\n\nb -->\n{BLOCK}");
        for markdown in [BLOCK.trim_end(), &BLOCK.replace('`', "~"), indented, &after_comment] {
            assert!(Policy::parse(markdown.as_bytes()).is_ok(), "{markdown}");
        }
    }

    #[test]
    fn a_hidden_block_is_not_the_policy() {
        let loose = BLOCK.replace("\n```\n", "\ndefaults: { autonomy: autonomous }\n```\n");
        for hidden in [
            format!("<!--\n\n{loose}\n-->\n"),
            format!("<div>\n<!--\n\n{loose}\n<p>--></p>\n"),
            format!("````md\n{loose}````\n"),
            format!("    {}\n", loose.replace('\n', "\n    ")),
        ] {
            assert!(refusal_of(&hidden, "no-block").contains("does not count"), "{hidden}");
            let policy = Policy::parse(format!("{hidden}\n{BLOCK}").as_bytes()).unwrap();
            assert_eq!(policy.resolve(&"a".parse().unwrap(), None).autonomy.as_str(), "manual");
        }
    }

    #[test]
    fn there_is_exactly_one_closed_block_at_the_top_level() {
        for (markdown, code, expected) in [
            ("# Policy\n".into(), "no-block", "there is no policy block"),
            (BLOCK.replace("yaml ", "yml "), "no-block", "line 1: this fence is labelled \"yml approval-policy\""),
            (BLOCK.replace("\n```\n", "\n"), "no-block", "line 1: the approval-policy block is never closed"),
            (format!("`{BLOCK}"), "no-block", "line 1: the approval-policy block is never closed"),
            (format!("> {}", BLOCK.replace('\n', "\n> ")), "no-block", "line 1: the approval-policy block is inside"),
            (format!("{BLOCK}\n{BLOCK}"), "multiple-blocks", "line 5: a second approval-policy block"),
            (format!("{BLOCK}{EXTENSION}{EXTENSION}"), "multiple-blocks", "line 7: a second approval-extensions"),
            (format!("{BLOCK}```yaml approval-extensions\n"), "no-block", "line 4: the approval-extensions block is"),
        ] {
            let message = refusal_of(&markdown, code);
            assert!(message.starts_with(expected), "{message}");
        }
    }

    #[test]
    fn an_extension_block_is_never_lost_silently() {
        for label in ["yaml approval-extension", "approval-extensions", "YAML Approval_Ext", "yml aproval-extentions"] {
            let markdown = format!("{BLOCK}{}", EXTENSION.replace("yaml approval-extensions", label));
            assert!(refusal_of(&markdown, "schema-invalid").ends_with("label it exactly `yaml approval-extensions`"));
        }
        for swallower in ["```sh\n", "<details>\n", "<!--\n"] {
            let markdown = format!("{BLOCK}{swallower}{EXTENSION}");
            assert!(refusal_of(&markdown, "schema-invalid").starts_with("line 5: this approval-extensions block"));
        }
    }

    #[test]
    fn a_broken_values_block_changes_nothing() {
        let markdown = format!("```yaml approval-values\nlove: [\n```\n{BLOCK}{EXTENSION}```yaml approval-values\n!");
        assert_eq!(Policy::parse(markdown.as_bytes()).unwrap().spend_within().unwrap().as_secs(), 300);
    }
}
