//! Timing contenders in turn, so that a change in the machine's speed affects them alike.

use std::time::Duration;

use anyhow::{Context, Result};

pub struct Race<'a> {
    title: String,
    tasks: u32,
    /// The first is the baseline.
    contenders: Vec<Contender<'a>>,
    skipped: Vec<String>,
}

struct Contender<'a> {
    name: &'static str,
    run: Box<dyn Fn() -> Result<Duration> + 'a>,
    seconds: Vec<f64>,
}

impl<'a> Race<'a> {
    pub fn new(title: String, tasks: u32) -> Self {
        Self { title, tasks, contenders: Vec::new(), skipped: Vec::new() }
    }

    pub fn enter(
        mut self,
        name: &'static str,
        reason_to_skip: Option<String>,
        run: impl Fn() -> Result<Duration> + 'a,
    ) -> Self {
        match reason_to_skip {
            Some(reason) => self.skipped.push(format!("{name} was skipped: {reason}.")),
            None => self.contenders.push(Contender { name, run: Box::new(run), seconds: vec![] }),
        }
        self
    }

    /// Prints the result as a Markdown table.
    pub fn run(mut self, rounds: usize) -> Result<()> {
        for round in 1..=rounds {
            eprintln!("{}: round {round} of {rounds}", self.title);
            for Contender { name, run, seconds } in &mut self.contenders {
                seconds.push(run().context(*name)?.as_secs_f64());
            }
        }
        let baseline = self.contenders.first().context("every contender was skipped")?;
        println!("\n{}, as medians of {rounds} rounds:\n", self.title);
        println!(
            "| | Tasks a second | ms a task | Rate, as a ratio to {} | Range |",
            baseline.name
        );
        println!("|---|---|---|---|---|");
        for Contender { name, seconds, .. } in &self.contenders {
            let each = Spread::of(seconds.iter().copied()).median / f64::from(self.tasks);
            let (rate, millis) = (each.recip(), each * 1e3);
            let Spread { least, median, most } = ratios(&baseline.seconds, seconds);
            println!(
                "| {name} | {rate:.0} | {millis:.2} | {median:.2} | {least:.2} to {most:.2} |"
            );
        }
        self.skipped.iter().for_each(|line| println!("\n{line}"));
        Ok(())
    }
}

/// Each ratio compares two runs of one round.
fn ratios(baseline: &[f64], seconds: &[f64]) -> Spread {
    Spread::of(baseline.iter().zip(seconds).map(|(baseline, own)| baseline / own))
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
