//! Whether ten times the work takes ten times as long.

use std::time::Duration;

use anyhow::Result;

use crate::{
    Bench,
    ganger::Ganger,
    race::Race,
    target::{Finding, Target},
};

const SMALL: &str = "Small";
const LARGE: &str = "Ten times as large";

type Work = fn(&Ganger, u32) -> Result<Duration>;

pub fn tenfold(bench: &Bench) -> Result<Vec<Finding>> {
    let large = bench.options.replicas.get().next_multiple_of(1000);
    let kinds: [(&str, u32, Work); 4] = [
        ("replicas", large, Ganger::array),
        ("named tasks", large, Ganger::named_tasks),
        ("jobs", large, Ganger::jobs_at_once),
        ("megabytes of log", 500, Ganger::log),
    ];
    let measure = |(what, large, work): (&str, u32, Work)| {
        let run = move |count| work(&bench.ganger()?, count);
        let race = Race::new(format!("Growth in {what}"))
            .enter(SMALL, large / 10, run)
            .enter(LARGE, large, run);
        let ratio = race.run(bench.rounds())?.ratio(LARGE, SMALL).map(|each| 10.0 * each);
        Ok(Target::AtMost(12.0).judge(format!("Ten times the {what}, as a ratio of times"), ratio))
    };
    kinds.into_iter().map(measure).collect()
}
