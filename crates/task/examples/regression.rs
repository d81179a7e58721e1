//! A parameter server in miniature, on a tree. In each epoch the root's parameter flows down, and
//! gradients are summed on the way up. `regression.yaml` runs it.
//!
//! To see it survive, set `SABOTAGE` to a shell command such as `[ $(($$ % 30)) = 0 ] && kill
//! -9 $PPID`. It runs at each point of an epoch, with `MEMBER`, `EPOCH` and `POINT` set.

use std::{env, process::Command};

use ganger_task::{Epoch, Error, Member, Result};

const LAST_EPOCH: u64 = 10;

fn main() -> Result<()> {
    let member = Member::join()?;
    member.run(|epoch| match member.neighbours("parent")? {
        [parent] => work(&member, epoch, *parent),
        _ => lead(&member, epoch),
    })?;
    // The exit step. Totals are printed only now, as a root that is replaced does an epoch again.
    for total in totals(&member)? {
        println!("{total}");
    }
    Ok(())
}

fn lead(member: &Member, epoch: &Epoch) -> Result<()> {
    sabotage(member, epoch, "entered");
    epoch.publish("parameter", epoch.number().to_be_bytes())?;
    let mut totals = totals(member)?;
    totals.truncate(epoch.number() as usize);
    totals.push(sum_of_children(member, epoch)?);
    epoch.save(totals.iter().flat_map(|total| total.to_be_bytes()).collect::<Vec<_>>())?;
    sabotage(member, epoch, "saved");
    if epoch.number() == LAST_EPOCH { member.succeed() } else { epoch.advance() }
}

fn work(member: &Member, epoch: &Epoch, parent: u32) -> Result<()> {
    let parameter = number(&epoch.pull(parent, "parameter")?)?;
    sabotage(member, epoch, "pulled");
    epoch.publish("parameter", parameter.to_be_bytes())?;
    let gradient = parameter * u64::from(member.id()) + sum_of_children(member, epoch)?;
    sabotage(member, epoch, "computed");
    epoch.publish("gradient", gradient.to_be_bytes())?;
    sabotage(member, epoch, "published");
    Ok(())
}

fn sum_of_children(member: &Member, epoch: &Epoch) -> Result<u64> {
    let gradient = |child: &u32| number(&epoch.pull(*child, "gradient")?);
    member.neighbours("children")?.iter().map(gradient).sum()
}

/// The totals of the epochs so far, which only the root saves.
fn totals(member: &Member) -> Result<Vec<u64>> {
    let Some(saved) = member.checkpoint()? else { return Ok(Vec::new()) };
    saved.data.chunks(8).map(number).collect()
}

fn number(bytes: &[u8]) -> Result<u64> {
    bytes.try_into().map(u64::from_be_bytes).map_err(|_| Error::Invalid("not a number".into()))
}

fn sabotage(member: &Member, epoch: &Epoch, point: &str) {
    let Ok(script) = env::var("SABOTAGE") else { return };
    let mut shell = Command::new("sh");
    shell.env("MEMBER", member.id().to_string()).env("EPOCH", epoch.number().to_string());
    let _ = shell.env("POINT", point).args(["-c", &script]).status();
}
