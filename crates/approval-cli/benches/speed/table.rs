//! The rows, printed as Markdown as soon as they are known.

use std::{fmt, time::Duration};

#[derive(Clone, Copy)]
pub enum Figure {
    Time(Duration),
    Mebibytes(f64),
    MegabytesASecond(f64),
    PerSecond(f64),
    PercentOfACore(f64),
}

/// A bound on our figure divided by the baseline's, or on our figure itself.
#[derive(Clone, Copy)]
pub enum Target {
    AtMostTimes(f64),
    AtLeastTimes(f64),
    AtMost(Figure),
    None,
}

pub fn head() {
    println!("| Work | Ours | Baseline | Its figure | Ratio | Target | Result |\n|---|--:|---|--:|--:|---|---|");
}

pub fn beside(work: &str, ours: impl Into<Figure>, baseline: &str, its: impl Into<Figure>, target: Target) {
    let (ours, its) = (ours.into(), its.into());
    let ratio = ours.amount() / its.amount();
    println!("| {work} | {ours} | {baseline} | {its} | {ratio:.2}x | {} |", target.judge(ours, ratio));
}

pub fn alone(work: &str, ours: Figure, limit: Option<Figure>) {
    println!("| {work} | {ours} | | | | {} |", limit.map_or(Target::None, Target::AtMost).judge(ours, f64::NAN));
}

pub fn skipped(work: &str, why: &str) {
    println!("| {work} | | | | | | **skipped**: {why} |");
}

impl Target {
    /// The last two cells.
    fn judge(self, ours: Figure, ratio: f64) -> String {
        let (bound, holds) = match self {
            Self::AtMostTimes(most) => (format!("≤ {most}x"), ratio <= most),
            Self::AtLeastTimes(least) => (format!("≥ {least}x"), ratio >= least),
            Self::AtMost(most) => (format!("≤ {most}"), ours.amount() <= most.amount()),
            Self::None => return "none |".into(),
        };
        format!("{bound} | {}", if holds { "met" } else { "**missed**" })
    }
}

impl Figure {
    fn amount(self) -> f64 {
        match self {
            Self::Time(time) => time.as_secs_f64(),
            Self::Mebibytes(amount)
            | Self::MegabytesASecond(amount)
            | Self::PerSecond(amount)
            | Self::PercentOfACore(amount) => amount,
        }
    }
}

impl From<Duration> for Figure {
    fn from(time: Duration) -> Self {
        Self::Time(time)
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let amount = self.amount();
        match self {
            Self::Time(_) if amount < 0.02 => write!(f, "{:.2} ms", amount * 1e3),
            Self::Time(_) => write!(f, "{:.0} ms", amount * 1e3),
            Self::Mebibytes(_) => write!(f, "{amount:.0} MiB"),
            Self::MegabytesASecond(_) => write!(f, "{amount:.0} MB/s"),
            Self::PerSecond(_) => write!(f, "{amount:.0}/s"),
            Self::PercentOfACore(_) => write!(f, "{amount:.3}%"),
        }
    }
}
