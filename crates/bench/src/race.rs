//! Timing contenders in turn, so that a change in the machine's speed affects them alike.

use std::time::Duration;

use anyhow::{Context, Result};

/// Contenders that do the same work, each once in every round.
pub struct Race<'a> {
    title: String,
    /// The contenders, of which the first is the baseline.
    contenders: Vec<Contender<'a>>,
    skipped: Vec<String>,
}

struct Contender<'a> {
    name: &'static str,
    /// How many pieces of work it does in a round. A slow one is given fewer.
    count: u32,
    run: Box<dyn FnMut(u32) -> Result<Duration> + 'a>,
    /// The time for one piece of work, by round.
    seconds: Vec<f64>,
}

/// Each contender's time for one piece of work, by round.
pub struct Results(Vec<(&'static str, Vec<f64>)>);

impl<'a> Race<'a> {
    pub fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), contenders: Vec::new(), skipped: Vec::new() }
    }

    /// Enters a contender. In each round, `run` is given `count`.
    pub fn enter(
        mut self,
        name: &'static str,
        count: u32,
        run: impl FnMut(u32) -> Result<Duration> + 'a,
    ) -> Self {
        self.contenders.push(Contender { name, count, run: Box::new(run), seconds: vec![] });
        self
    }

    pub fn enter_unless(
        mut self,
        reason_to_skip: Option<String>,
        name: &'static str,
        count: u32,
        run: impl FnMut(u32) -> Result<Duration> + 'a,
    ) -> Self {
        let Some(reason) = reason_to_skip else { return self.enter(name, count, run) };
        self.skipped.push(format!("{name} was skipped: {reason}."));
        self
    }

    /// Runs the race, and prints the result as a Markdown table.
    pub fn run(mut self, rounds: usize) -> Result<Results> {
        eprintln!("Measuring: {}", self.title);
        for _ in 0..rounds {
            for Contender { name, count, run, seconds } in &mut self.contenders {
                seconds.push(run(*count).context(*name)?.as_secs_f64() / f64::from(*count));
            }
        }
        let baseline = self.contenders.first().context("every contender was skipped")?;
        println!("\n{}, as medians of {rounds} rounds:\n", self.title);
        println!("| | In a round | ms each | Time, as a ratio to the first | Range |");
        println!("|---|---|---|---|---|");
        for Contender { name, count, seconds, .. } in &self.contenders {
            let millis = Spread::of(seconds.iter().copied()).median * 1e3;
            let Spread { least, median, most } = ratios(seconds, &baseline.seconds);
            println!("| {name} | {count} | {millis:.2} | {median:.2} | {least:.2} to {most:.2} |");
        }
        for line in &self.skipped {
            println!("\n{line}");
        }
        Ok(Results(
            self.contenders
                .into_iter()
                .map(|contender| (contender.name, contender.seconds))
                .collect(),
        ))
    }
}

impl Results {
    /// How many times as long `one` takes as `other`, if both ran.
    pub fn ratio(&self, one: &str, other: &str) -> Option<f64> {
        let seconds = |name| Some(&self.0.iter().find(|(entered, _)| *entered == name)?.1);
        Some(ratios(seconds(one)?, seconds(other)?).median)
    }
}

/// Each ratio compares two runs of one round.
fn ratios(one: &[f64], other: &[f64]) -> Spread {
    Spread::of(one.iter().zip(other).map(|(one, other)| one / other))
}

#[derive(Debug, PartialEq)]
struct Spread {
    least: f64,
    median: f64,
    most: f64,
}

impl Spread {
    fn of(samples: impl Iterator<Item = f64>) -> Self {
        let mut sorted: Vec<_> = samples.collect();
        sorted.sort_by(f64::total_cmp);
        let last = sorted.len() - 1;
        let median = sorted[last / 2].midpoint(sorted[last.div_ceil(2)]);
        Self { least: sorted[0], median, most: sorted[last] }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_round_that_is_slow_for_everyone_changes_no_ratio() {
        let spread = ratios(&[1.0, 8.0, 1.0], &[2.0, 16.0, 2.0]);
        assert_eq!(spread, Spread { least: 0.5, median: 0.5, most: 0.5 });
    }

    #[test]
    fn the_median_of_an_even_count_lies_between_the_middle_two() {
        let spread = Spread::of([9.0, 1.0, 4.0, 2.0].into_iter());
        assert_eq!(spread, Spread { least: 1.0, median: 3.0, most: 9.0 });
    }
}
