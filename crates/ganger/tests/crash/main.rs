//! Kills Ganger's processes at random moments under load, and checks what the tasks themselves
//! wrote down. `docs/crash-test.md` describes it.

mod audit;
mod evidence;
mod home;
mod killer;
mod process;
mod tally;
mod user;
mod workload;

use std::{env, str::FromStr, sync::Mutex, thread, time::Instant};

use fastrand::Rng;

use crate::{home::Home, killer::Killer, tally::Tally, user::User};

const USERS: usize = 3;

fn setting<T: FromStr>(name: &str, default: T) -> T {
    let Ok(text) = env::var(name) else { return default };
    text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number, not {text:?}"))
}

#[test]
fn promises_hold_through_random_kills() {
    let kills = setting("GANGER_CRASH_KILLS", 25);
    let seed = setting("GANGER_CRASH_SEED", 1);
    println!("GANGER_CRASH_KILLS={kills} GANGER_CRASH_SEED={seed}");
    let began = Instant::now();
    let mut rng = Rng::with_seed(seed);
    let home = Home::new();
    let tally = Mutex::new(Tally::default());
    let mut killer = Killer::new(&home, &tally, rng.fork());

    // The users stop by themselves: when the last kill has landed, or when one of them fails.
    thread::scope(|scope| {
        let _finish = tally::FinishOnDrop(&tally);
        let users: Vec<_> = (0..USERS)
            .map(|number| User::new(&home, &tally, number, rng.fork()))
            .map(|user| scope.spawn(|| user.work()))
            .collect();
        for _ in 0..kills {
            if users.iter().any(|user| user.is_finished()) {
                break;
            }
            killer.strike();
        }
    });

    // Its server goes with it, so the list comes from one last recovery.
    drop(killer);
    let tally = tally.lock().unwrap();
    let mut listed: Vec<_> = home.jobs(&[]).iter().map(|job| job.id).collect();
    listed.sort_unstable();
    assert!(listed.iter().eq(tally.jobs.keys()), "the server lists other jobs: {listed:?}");
    home.shut_down();
    print!("passed in {:.0?}\n{tally}", began.elapsed());
}
