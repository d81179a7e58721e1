//! One seeded run: a storm of users' actions and faults, then calm in which all must end.

mod calm;
mod storm;
mod turn;

use std::collections::BTreeMap;

use fastrand::Rng;
use ganger_core::{Report, Time};

use crate::{
    Failure, Tally,
    engine::Engine,
    failure::{guarded, stamped},
    observer::Observer,
    rig::{EPOCH, Request, Rig},
    workload::{self, Temper},
};

/// How often each fault strikes, in percent. Each seed has its own mix, and leaves some out.
#[derive(Debug, Clone, Copy, Default)]
struct Rates {
    crash: u32,
    commit: u32,
    late: u32,
    doubled: u32,
    lost: u32,
    node: u32,
    keeper: u32,
    clock: u32,
    meddling: u32,
    disk: u32,
    shortage: u32,
}

struct Chaos {
    rng: Rng,
    rig: Rig,
    observer: Observer,
    rates: Rates,
    tally: Tally,
    /// `None` unless it is being recorded, which a run that passes has no need of.
    history: Option<Vec<String>>,
    /// Reports on their way, by time of arrival.
    in_transit: BTreeMap<(Time, u64), Report>,
    reports_sent: u64,
    /// When the engine will make up for reports that were lost.
    repeat_at: Option<Time>,
    /// When a controller that is down comes back.
    restart_at: Option<Time>,
    /// Requests for the next turn. A submit stays until it is acknowledged, as a client's does.
    requests: Vec<Request>,
    submits: u32,
}

/// Runs one seed. The same seed always does the same.
pub fn simulate(seed: u64) -> Result<Tally, Failure> {
    let attempt = |history| {
        let mut chaos = Chaos::new(seed, history);
        match guarded(|| chaos.storm().and_then(|()| chaos.calm())) {
            Ok(()) => Ok(chaos.tally),
            Err(complaint) => {
                Err(Failure { seed, complaint, history: chaos.history.unwrap_or_default() })
            }
        }
    };
    attempt(None).map_err(|_| attempt(Some(Vec::new())).expect_err("a seed replays exactly"))
}

impl Chaos {
    fn new(seed: u64, history: Option<Vec<String>>) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut rate = |most: u32| if rng.bool() { rng.u32(1..=most) } else { 0 };
        let temper = Temper { fails: rate(40), ignores_stop: rate(60), unkillable: rate(6) };
        let rates = Rates {
            crash: rate(10),
            commit: rate(10),
            late: rate(50),
            doubled: rate(30),
            lost: rate(20),
            node: rate(30),
            keeper: rate(50),
            clock: rate(8),
            meddling: rate(70),
            disk: rate(40),
            shortage: rate(30),
        };
        // A stream of its own, so that what processes do shifts nothing else.
        let mut processes = rng.fork();
        let engine =
            Engine::new(EPOCH, move |start| workload::behaviour(&mut processes, temper, start));
        let (observer, tally, in_transit, reports_sent, repeat_at, restart_at, requests, submits) =
            Default::default();
        let rig = Rig::new(engine);
        Self {
            rng,
            rig,
            observer,
            rates,
            tally,
            history,
            in_transit,
            reports_sent,
            repeat_at,
            restart_at,
            requests,
            submits,
        }
    }

    fn note(&mut self, line: impl FnOnce(&Rig) -> Option<String>) {
        if let Some(history) = &mut self.history {
            history.extend(line(&self.rig).map(|line| stamped(self.rig.engine.now, line)));
        }
    }

    /// Rolls for a fault, and records it if it strikes.
    fn strikes(&mut self, percent: u32, fault: &'static str) -> bool {
        let strikes = workload::chance(&mut self.rng, percent);
        if strikes {
            self.tally.count("fault", fault);
            self.note(|_| Some(format!("! {fault}")));
        }
        strikes
    }
}
