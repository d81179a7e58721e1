//! The scheduler by itself, with tests in the part of the lifecycle.

use std::{collections::BTreeMap, sync::Arc};

use ganger_spec::{Bytes, JobId, Milli, Name, QueueSpec, Resources, Span, TaskIx};

use super::{request::Placer, *};
use crate::{Cause, Dimension, NodeInfo, Time};

const HOUR: Span = Span::secs(3600);

/// A job that wants some replicas of one size.
#[derive(Clone)]
struct Array {
    queue: &'static str,
    user: &'static str,
    priority: i32,
    each: Amounts,
    replicas: u32,
    limit: Option<Span>,
    placer: Placer,
}

fn cpus(count: u64) -> Amounts {
    [(Dimension::Cpu, count * 1000)].into_iter().collect()
}

fn job_of(cpu: u64) -> Array {
    Array {
        queue: "default",
        user: "ann",
        priority: 0,
        each: cpus(cpu),
        replicas: 1,
        limit: None,
        placer: Placer::Scheduler,
    }
}

fn name(text: &str) -> Name {
    Name::resembling(text)
}

#[derive(Default)]
struct Rig {
    scheduler: Scheduler,
    now: Time,
    jobs: BTreeMap<u64, Array>,
    last_lease: u64,
    prunes_nothing: bool,
    turns_taken: usize,
    pruning_tests: usize,
}

impl Rig {
    fn with_nodes(sizes: &[u64]) -> Self {
        let mut rig = Self::default();
        for (number, cpu) in sizes.iter().enumerate() {
            rig.add_node(number, *cpu);
        }
        rig.scheduler.rescale();
        rig
    }

    fn add_node(&mut self, number: usize, cpu: u64) {
        let info = NodeInfo {
            name: name(&format!("node-{number}")),
            incarnation: Default::default(),
            cpu: Milli::whole(cpu),
            memory: Bytes(1 << 30),
            gpus: vec!["0".into()],
            busy_gpus: Vec::new(),
            named: BTreeMap::new(),
            labels: BTreeMap::new(),
            shared: None,
        };
        self.scheduler.node_reached(info, self.now);
    }

    /// Jobs are numbered from 1, and are due in that order.
    fn submit(&mut self, array: Array) {
        let id = self.jobs.len() as u64 + 1;
        let terms = Terms { queue: name(array.queue), user: name(array.user), ..Terms::default() };
        self.scheduler.open_account(JobId(id), terms);
        self.jobs.insert(id, array);
        self.tell(id);
    }

    fn resize(&mut self, id: u64, replicas: u32) {
        self.jobs.get_mut(&id).unwrap().replicas = replicas;
        self.tell(id);
    }

    fn tell(&mut self, id: u64) {
        let Array { priority, each, replicas, limit, placer, .. } = self.jobs[&id].clone();
        let portion = Portion { each, count: 1, placement: Default::default(), siblings: vec![] };
        let request =
            Request { placer, ..Request::new(vec![portion], vec![], Capacity::default()) };
        let want = Want {
            task: TaskIx(0),
            purpose: Purpose::Replica,
            request: Arc::new(request),
            urgency: Urgency::Ordinary,
            has_claim: false,
            is_more_of_the_same: true,
            due: Time::default() + Span::micros(id),
            path: Span::ZERO,
            length: Length { likely: limit, at_most: limit },
            expected: limit,
            repeats: replicas,
        };
        let wants = (replicas > 0).then_some(want).into_iter().collect();
        self.scheduler.set_demand(
            JobId(id),
            Demand { priority, wants, ..Demand::default() },
            self.now,
        );
    }

    /// Runs a pass and carries it out. Returns its decisions in words.
    fn pass(&mut self) -> Vec<String> {
        let mut said = Vec::new();
        let mut pass = self.scheduler.begin_pass(self.now);
        if self.prunes_nothing {
            pass.prune_nothing();
        }
        while let Some(decision) = self.scheduler.next_decision(&mut pass) {
            said.push(match decision {
                Decision::Place { ticket, layout } => {
                    self.start(ticket.job, Some(layout.spots[0].node.clone()));
                    format!("place {}", ticket.job)
                }
                Decision::Admit { ticket } => {
                    self.start(ticket.job, None);
                    format!("admit {}", ticket.job)
                }
                Decision::Evict { ticket, units } => {
                    let victims: Vec<_> = units.iter().map(|unit| unit.job.0).collect();
                    format!("evict {victims:?} for {}", ticket.job)
                }
                Decision::Hold { .. } => unreachable!("no job here wants a hold"),
            });
        }
        self.turns_taken += pass.turns_taken();
        self.pruning_tests += pass.pruning_tests();
        self.scheduler.end_pass(pass, PassEnd::Complete);
        self.scheduler.check_invariants().unwrap();
        said
    }

    /// Leases are numbered from 1.
    fn start(&mut self, job: JobId, node: Option<Name>) {
        let Array { each, limit, replicas, .. } = self.jobs[&job.0].clone();
        let work = Work { since: self.now, running_since: self.now, limit, ..Work::default() };
        let occupancy = Occupancy { work: Some(work), is_stuck: false };
        let lease = Lease { job, node, amounts: each, gang: None, occupancy };
        self.last_lease += 1;
        self.scheduler.occupy(AllocationId(self.last_lease), lease, self.now);
        self.resize(job.0, replicas - 1);
    }

    fn end(&mut self, lease: u64) {
        let job = self.scheduler.lease(AllocationId(lease)).unwrap().job;
        self.scheduler.release(AllocationId(lease), self.now);
        self.tell(job.0);
    }

    fn first_waiting(&self, id: u64) -> &Waiting {
        &self.scheduler.waiting(JobId(id))[0]
    }
}

#[test]
fn priority_goes_before_arrival() {
    let mut rig = Rig::with_nodes(&[2]);
    rig.submit(job_of(1));
    rig.submit(job_of(1));
    rig.submit(Array { priority: 1, ..job_of(1) });
    assert_eq!(rig.pass(), ["place 3", "place 1"]);
}

#[test]
fn users_take_turns_by_their_shares() {
    let mut rig = Rig::with_nodes(&[4]);
    for user in ["ann", "ann", "ann", "bob", "bob"] {
        rig.submit(Array { user, ..job_of(1) });
    }
    assert_eq!(rig.pass(), ["place 1", "place 4", "place 2", "place 5"]);
}

#[test]
fn a_demand_grows_and_shrinks_while_its_job_runs() {
    let mut rig = Rig::with_nodes(&[3]);
    rig.submit(job_of(1));
    assert_eq!(rig.pass(), ["place 1"]);
    rig.resize(1, 5);
    assert_eq!(rig.pass(), ["place 1", "place 1"]);

    rig.submit(Array { priority: -1, ..job_of(1) });
    rig.resize(1, 0);
    rig.end(1);
    assert_eq!(rig.pass(), ["place 2"]);
}

#[test]
fn only_work_that_ends_in_time_passes_a_reservation() {
    let mut rig = Rig::with_nodes(&[4]);
    rig.submit(Array { limit: Some(HOUR), ..job_of(2) });
    rig.submit(job_of(4));
    rig.submit(Array { limit: Some(HOUR.times(2)), ..job_of(1) });
    rig.submit(job_of(1));
    rig.submit(Array { limit: Some(HOUR), ..job_of(1) });
    assert_eq!(rig.pass(), ["place 1", "place 5"]);
    assert_eq!(rig.scheduler.why(rig.first_waiting(3), || None), Cause::AwaitsTurn(Some(JobId(2))));
}

#[test]
fn room_that_was_kept_for_a_waiter_is_given_out_when_that_leaves() {
    let mut rig = Rig::with_nodes(&[2]);
    for cpu in [1, 2, 1] {
        rig.submit(job_of(cpu));
    }
    assert_eq!(rig.pass(), ["place 1"]);
    rig.resize(2, 0);
    assert_eq!(rig.pass(), ["place 3"]);
}

#[test]
fn a_request_that_did_not_fit_is_tried_again_when_room_appears_during_the_pass() {
    let hourly = |cpu| Array { limit: Some(HOUR), ..job_of(cpu) };
    let mut rig = Rig::with_nodes(&[3]);
    rig.submit(hourly(2));
    rig.pass();
    rig.submit(hourly(2));
    rig.submit(hourly(1));
    rig.submit(Array { user: "bob", priority: -1, ..hourly(2) });

    let mut pass = rig.scheduler.begin_pass(rig.now);
    let mut place_next = |rig: &mut Rig| match rig.scheduler.next_decision(&mut pass) {
        Some(Decision::Place { ticket, layout }) => {
            rig.start(ticket.job, Some(layout.spots[0].node.clone()));
            ticket.job
        }
        other => panic!("{other:?} places nothing"),
    };
    assert_eq!(place_next(&mut rig), JobId(3));
    rig.end(1);
    assert_eq!(place_next(&mut rig), JobId(4));
}

#[test]
fn of_equal_nodes_the_first_by_name_is_taken_whatever_their_past() {
    let mut rig = Rig::with_nodes(&[1, 1]);
    for node in ["node-0", "node-1"] {
        rig.scheduler.node_unreachable(&name(node), rig.now);
    }
    rig.add_node(0, 1);
    rig.add_node(1, 1);
    rig.submit(job_of(1));
    rig.pass();
    assert_eq!(rig.scheduler.lease(AllocationId(1)).unwrap().node, Some(name("node-0")));
}

#[test]
fn lower_priority_is_evicted_once_it_has_had_its_minimum_run() {
    let mut rig = Rig::with_nodes(&[2]);
    let queue = QueueSpec { preemption: true, ..QueueSpec::new(name("default")) };
    let evictable_at = rig.now + queue.min_run();
    rig.scheduler.apply_queues(&[queue]).unwrap();
    rig.submit(job_of(1));
    rig.submit(Array { priority: 1, ..job_of(1) });
    rig.pass();

    rig.submit(Array { priority: 2, ..job_of(1) });
    assert!(rig.pass().is_empty());
    assert_eq!(rig.scheduler.next_pass(rig.now), Some(evictable_at));
    rig.now = evictable_at;
    assert_eq!(rig.pass(), ["evict [1] for 3"]);
}

#[test]
fn a_demand_that_others_place_is_admitted_by_quota_and_order() {
    let mut rig = Rig::with_nodes(&[]);
    let ceiling = Resources { cpu: Some(Milli::whole(4)), ..Resources::default() };
    rig.scheduler.apply_queues(&[QueueSpec { ceiling, ..QueueSpec::new(name("team")) }]).unwrap();
    for cpu in [3, 2, 1] {
        rig.submit(Array { queue: "team", placer: Placer::External, ..job_of(cpu) });
    }
    // The third is within the quota, but the second gets that first.
    assert_eq!(rig.pass(), ["admit 1"]);
    assert!(matches!(
        rig.scheduler.why(rig.first_waiting(2), || None),
        Cause::AwaitsCeiling { .. }
    ));
    assert_eq!(rig.scheduler.why(rig.first_waiting(3), || None), Cause::AwaitsTurn(Some(JobId(2))));

    rig.end(1);
    assert_eq!(rig.pass(), ["admit 2", "admit 3"]);
    assert_eq!(rig.scheduler.queues()[1].used, cpus(3));
}

/// Each is a class of its own.
fn sized(cpu: u64, memory: u64) -> Array {
    let mut array = job_of(cpu);
    array.each.set(&Dimension::Memory, memory);
    array
}

#[test]
fn the_one_size_that_fits_is_found_among_many_without_a_look_at_each() {
    let mut rig = Rig::with_nodes(&[1]);
    rig.submit(sized(0, 1 << 29));
    rig.pass();
    for extra in 1..=2000 {
        rig.submit(sized(0, (1 << 29) + extra));
    }
    assert!(rig.pass().is_empty());
    rig.submit(job_of(1));
    rig.scheduler.reconsider();

    let mut pass = rig.scheduler.begin_pass(rig.now);
    let decision = rig.scheduler.next_decision(&mut pass);
    assert!(matches!(decision, Some(Decision::Place { ticket, .. }) if ticket.job == JobId(2002)));
    assert!(pass.turns_taken() < 50, "{} turns", pass.turns_taken());
}

#[test]
fn many_starts_behind_heads_that_lack_different_things_do_not_each_search_them_all() {
    let mut rig = Rig::with_nodes(&[1000]);
    rig.submit(Array { limit: Some(Span::secs(3600)), ..sized(500, 1 << 29) });
    rig.pass();
    for extra in 1..=1000 {
        rig.submit(sized(600, extra));
        rig.submit(sized(1, (1 << 29) + extra));
    }
    assert!(rig.pass().is_empty());
    rig.submit(Array {
        user: "bob",
        priority: -1,
        replicas: 200,
        limit: Some(Span::secs(1)),
        ..sized(1, 1)
    });
    rig.scheduler.reconsider();

    rig.pruning_tests = 0;
    rig.turns_taken = 0;
    assert_eq!(rig.pass().len(), 200);
    let work = rig.pruning_tests + rig.turns_taken;
    assert!(work < 10 * 2000, "{work} tests and turns");
}

#[test]
fn the_one_job_that_may_pass_a_reservation_is_found_among_many_that_fit() {
    let mut rig = Rig::with_nodes(&[2]);
    rig.submit(Array { limit: Some(HOUR), ..job_of(1) });
    rig.submit(job_of(2));
    for memory in 1..=2000 {
        rig.submit(sized(1, memory));
    }
    assert_eq!(rig.pass(), ["place 1"]);
    rig.submit(Array { limit: Some(HOUR), ..sized(1, 3000) });
    rig.scheduler.reconsider();

    let mut pass = rig.scheduler.begin_pass(rig.now);
    let decision = rig.scheduler.next_decision(&mut pass);
    assert!(matches!(decision, Some(Decision::Place { ticket, .. }) if ticket.job == JobId(2003)));
    assert!(pass.turns_taken() < 150, "{} turns", pass.turns_taken());
}

/// Runs a random workload with many sizes. Returns all that was decided, and the turns it took.
fn run_at_random(seed: u64, prunes_nothing: bool) -> (Vec<String>, usize) {
    let mut state = seed;
    let mut below = |bound: u64| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) % bound
    };
    let mut rig = Rig { prunes_nothing, ..Rig::with_nodes(&[4, 4, 8]) };
    let mut queue = QueueSpec { preemption: seed % 2 == 1, ..QueueSpec::new(name("default")) };
    match seed % 3 {
        0 => queue.ceiling.cpu = Some(Milli::whole(12)),
        1 => queue.ceiling_per_user.memory = Some(Bytes(1 << 30)),
        _ => {}
    }
    rig.scheduler.apply_queues(&[queue]).unwrap();

    let mut said = Vec::new();
    for round in 0..40 {
        for _ in 0..if round == 0 { 300 } else { 3 } {
            rig.submit(Array {
                priority: (below(round + 1) / 8) as i32,
                limit: (below(3) == 0).then(|| HOUR.times(1 + below(9))),
                ..sized(1 + below(10), 1 + below(1 << (28 + seed % 4)))
            });
        }
        said.extend(rig.pass());
        said.extend(
            rig.scheduler
                .agenda
                .blocked
                .iter()
                .map(|waiter| format!("keep for {}", waiter.ticket.job)),
        );
        rig.now = rig.now + Span::secs(600);
        for lease in 1..=rig.last_lease {
            if rig.scheduler.lease(AllocationId(lease)).is_some() && below(3) == 0 {
                rig.end(lease);
            }
        }
    }
    (said, rig.turns_taken)
}

/// With several users, pruning may give a waiter a second look, and with it a reservation.
#[test]
fn pruning_saves_turns_and_changes_no_decision_for_one_user() {
    let [mut pruned_turns, mut all_turns] = [0, 0];
    for seed in 0..12 {
        let [pruned, all] = [false, true].map(|prunes_nothing| run_at_random(seed, prunes_nothing));
        assert_eq!(pruned.0, all.0, "seed {seed}");
        pruned_turns += pruned.1;
        all_turns += all.1;
    }
    assert!(pruned_turns < all_turns * 3 / 4, "{pruned_turns} turns of {all_turns}");
}

#[test]
fn a_position_counts_the_jobs_and_the_work_ahead() {
    let mut rig = Rig::with_nodes(&[1]);
    let hourly = Array { limit: Some(HOUR), ..job_of(1) };
    rig.submit(hourly.clone());
    rig.pass();
    // An array of higher priority goes first in full, and one of the same yields after a replica.
    rig.submit(Array { priority: 1, replicas: 10, ..hourly.clone() });
    for _ in 0..100 {
        rig.submit(Array { replicas: 10, ..hourly.clone() });
    }
    let start = Some(rig.now + HOUR.times(1 + 10 + 99));
    assert_eq!(
        rig.scheduler.position(rig.first_waiting(102), rig.now),
        Some(QueuePosition { place: 101, start })
    );
}

#[test]
fn one_more_like_node_does_not_have_many_jobs_fitted_again() {
    let mut rig = Rig::with_nodes(&[8; 32]);
    for _ in 0..1001 {
        rig.submit(job_of(1));
    }
    for number in [32, 33] {
        rig.add_node(number, 8);
        assert_eq!(rig.scheduler.take_resize(), Some(Resize::Minor));
    }
    rig.add_node(34, 8);
    assert_eq!(rig.scheduler.take_resize(), Some(Resize::Major), "the cluster has drifted");
    rig.scheduler.rescale();
    rig.add_node(35, 9);
    assert_eq!(rig.scheduler.take_resize(), Some(Resize::Major), "no node was as large");
}

#[test]
fn the_check_notices_an_index_that_is_out_of_date() {
    let mut rig = Rig::with_nodes(&[2]);
    rig.submit(job_of(1));
    rig.pass();
    rig.scheduler.cluster.free.set(&name("node-0"), Some(cpus(2)));
    assert!(rig.scheduler.check_invariants().unwrap_err().starts_with("the free capacity"));
}
