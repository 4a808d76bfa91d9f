//! An effect's text with a placeholder for what differs each time, such as a key or a date.

const ANY: &str = "{{any}}";
/// The placeholder never spans one of these, so it cannot hide a further field.
const SEPARATORS: [char; 3] = ['\n', '&', '"'];

/// The pattern that fits two runs of the same action.
pub fn common(one: &str, other: &str) -> String {
    let mut others = other.split_inclusive(SEPARATORS);
    let masked = |part: &str| match others.next() {
        Some(other) if other != part => {
            let same = part.char_indices().zip(other.chars()).take_while(|((_, one), other)| one == other);
            let kept = same.filter(|((_, c), _)| " =/".contains(*c)).last().map_or(0, |((at, _), _)| at + 1);
            format!("{}{ANY}{}", &part[..kept], &part[part.trim_end_matches(SEPARATORS).len()..])
        }
        _ => part.to_owned(),
    };
    one.split_inclusive(SEPARATORS).map(masked).collect()
}

pub fn matches(pattern: &str, effect: &str) -> bool {
    let (wanted, found) = (pattern.trim_end().split(SEPARATORS), effect.trim_end().split(SEPARATORS));
    wanted.clone().count() == found.clone().count() && wanted.zip(found).all(|(wanted, found)| fits(wanted, found))
}

fn fits(wanted: &str, found: &str) -> bool {
    let Some((start, rest)) = wanted.split_once(ANY) else { return wanted == found };
    let (middle, end) = rest.rsplit_once(ANY).unwrap_or(("", rest));
    let between = found.strip_prefix(start).and_then(|found| found.strip_suffix(end));
    middle.split(ANY).fold(between, |left, piece| Some(left?.split_once(piece)?.1)).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_placeholder_covers_one_value_and_no_further_field() {
        let pattern = common("key: 1a\n\nat=17&to=ada", "key: 1b\n\nat=18&to=ada");
        assert_eq!(pattern, "key: {{any}}\n\nat={{any}}&to=ada");
        assert!(matches(&pattern, "key: 9\n\nat=20&to=ada"));
        assert!(!matches(&pattern, "key: 9\n\nat=20&cc=eve&to=ada"));
    }
}
