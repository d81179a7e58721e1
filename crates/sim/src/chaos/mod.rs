//! One seeded run: a storm of users' actions and faults, then calm in which all must end.

mod calm;
mod idle_gpus;
mod observer;
mod step;
mod storm;

use std::collections::BTreeMap;

use fastrand::Rng;
use ganger_core::{Report, Time};

use self::observer::Observer;
use crate::{
    Failure, Scale, Tally,
    engine::Engine,
    failure::{guarded, stamped},
    rig::{EPOCH, Request, Rig},
    workload::{self, Misbehaviour},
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
    churn: u32,
    keeper: u32,
    clock: u32,
    user_action: u32,
    disk: u32,
    shortage: u32,
}

/// One seeded run: the rig, the network between its parts, and the observer that judges it.
struct Chaos {
    rng: Rng,
    scale: Scale,
    /// Whether the nodes are an orchestrator's. Only those come and go.
    is_orchestrated: bool,
    /// Whether jobs are resized, and may do with fewer than all their replicas.
    is_elastic: bool,
    /// Set if queues limit their jobs, memory grows, and users change their jobs. Those choices have
    /// a random stream of their own.
    mending: Option<Rng>,
    /// Chooses what bears on idle GPUs; `None` if they are never measured.
    idle_gpus: Option<Rng>,
    rig: Rig,
    observer: Observer,
    rates: Rates,
    tally: Tally,
    /// What has happened, in words. It is recorded only when a seed that failed is run again.
    history: Option<Vec<String>>,
    /// Reports on their way, by time of arrival.
    in_transit: BTreeMap<(Time, u64), Report>,
    reports_sent: u64,
    /// When the engine will make up for reports that were lost.
    repeat_at: Option<Time>,
    /// When a controller that is down comes back.
    restart_at: Option<Time>,
    /// Requests for the next step. A submit stays until it is acknowledged, as a client's does.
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
        let misbehaviour =
            Misbehaviour { fails: rate(40), ignores_stop: rate(60), unkillable: rate(6) };
        let rates = Rates {
            crash: rate(10),
            commit: rate(10),
            late: rate(50),
            doubled: rate(30),
            lost: rate(20),
            node: rate(30),
            churn: rate(40),
            keeper: rate(50),
            clock: rate(8),
            user_action: rate(70),
            disk: rate(40),
            shortage: rate(30),
        };
        // Processes have a random stream of their own, so that what they do shifts nothing else.
        let mut processes = rng.fork();
        let engine = Engine::new(EPOCH, move |start| {
            workload::behaviour(&mut processes, misbehaviour, start)
        });
        let scale = Scale::of(seed);
        Self {
            scale,
            is_orchestrated: crate::random::chance(
                &mut rng,
                if scale == Scale::Small { 25 } else { 70 },
            ),
            is_elastic: seed % 3 == 1,
            mending: (seed % 7 == 2 && seed % 3 != 1).then(|| Rng::with_seed(!seed)),
            idle_gpus: idle_gpus::random_stream(seed),
            rng,
            rig: Rig::new(engine),
            observer: Observer::default(),
            rates,
            tally: Tally::default(),
            history,
            in_transit: BTreeMap::new(),
            reports_sent: 0,
            repeat_at: None,
            restart_at: None,
            requests: Vec::new(),
            submits: 0,
        }
    }

    fn note(&mut self, line: impl FnOnce(&Rig) -> Option<String>) {
        if let Some(history) = &mut self.history
            && let Some(line) = line(&self.rig)
        {
            history.push(stamped(self.rig.engine.now, line));
        }
    }

    /// Rolls for a fault, and records it if it strikes.
    fn strikes(&mut self, percent: u32, fault: &'static str) -> bool {
        let strikes = crate::random::chance(&mut self.rng, percent);
        if strikes {
            self.tally.count("fault", fault);
            self.note(|_| Some(format!("! {fault}")));
        }
        strikes
    }
}
