//! `scontrol`: shows and changes jobs, and describes the machine.

mod control;
mod job;
mod machine;
mod update;

use std::{env, fs};

use super::Invocation;
use crate::{
    error::{Error, Result, verdict},
    job::Settings,
    options::getopt::Options,
    print, records,
    values::{JobName, hosts},
};

pub const OPTIONS: Options =
    Options(&["all|a clusters|M|cluster= details|d federation help|h hide \
    json=? local oneliner|o quiet|Q usage verbose|v version|V yaml=?"]);

pub const USAGE: &str = "COMMAND

  show job|node|partition [NAME]
  show config|hostnames|hostlist
  hold|release|requeue|requeuehold JOB...
  update JobId=JOB SETTING=VALUE...
  write batch_script JOB [FILE]
  ping";

pub async fn run(call: &Invocation<'_>) -> Result<u8> {
    call.refuse(&["json", "yaml"])?;
    let Some((keyword, rest)) = call.operands.split_first() else {
        return Err(Error::plain("a command is needed; `scontrol --help` lists them"));
    };
    let keyword = keyword.to_ascii_lowercase();
    let needs_more = || Error::plain(format!("too few arguments for keyword:{keyword}"));
    match (keyword.as_str(), control::Action::named(&keyword)) {
        ("ping", _) => {
            call.client()?.identity().await?;
            print::out(format_args!("Slurmctld(primary) at {} is UP\n", hosts::this_host()))?;
        }
        ("show" | "update" | "write", _) | (_, Some(_)) if rest.is_empty() => {
            return Err(needs_more());
        }
        (_, Some(action)) => return control::run(call, action, rest).await,
        ("show", _) => show(call, &rest[0], &rest[1..]).await?,
        ("update", _) => return update::run(call, rest).await,
        ("write", _) => write_script(call, rest).await?,
        _ => return Err(Error::plain(format!("invalid keyword: {keyword}"))),
    }
    Ok(0)
}

async fn show(call: &Invocation<'_>, entity: &str, rest: &[String]) -> Result<()> {
    let (entity, name) = match entity.split_once('=') {
        Some((entity, name)) => (entity, Some(name)),
        None => (entity, rest.first().map(String::as_str)),
    };
    let typed = entity.to_ascii_lowercase();
    // A name may be cut short, but not to fewer letters than this.
    let is = |whole: &str, fewest: usize| typed.len() >= fewest && whole.starts_with(&typed);
    let blocks = if is("hostnames", 5) {
        return print::out(
            host_list(name)?.iter().map(|host| format!("{host}\n")).collect::<String>(),
        );
    } else if is("hostlist", 5) {
        return print::out(hosts::compress(&host_list(name)?) + "\n");
    } else if is("config", 1) {
        return print::out(machine::config());
    } else if is("jobs", 1) || is("jobid", 1) {
        job::describe(&call.client()?, name).await?
    } else if is("nodes", 1) || is("nodename", 1) {
        machine::describe_node(&call.client()?, name).await?
    } else if is("partitions", 1) || is("partitionname", 1) {
        machine::describe_partitions(&call.client()?, name).await?
    } else {
        return Err(Error::plain(format!("invalid entity:{entity} for keyword:show ")));
    };
    let (between, after) = if call.has("oneliner") { (" ", " \n") } else { ("\n   ", "\n\n") };
    let shown = blocks.into_iter().map(|lines| {
        let lines: Vec<_> = lines.into_iter().map(print::harmless).collect();
        lines.join(between) + after
    });
    print::out(shown.collect::<String>())
}

fn host_list(given: Option<&str>) -> Result<Vec<String>> {
    let of_job = || env::var("SLURM_JOB_NODELIST").or_else(|_| env::var("SLURM_NODELIST")).ok();
    let list = given
        .map(String::from)
        .or_else(of_job)
        .ok_or_else(|| Error::failed("host list is empty"))?;
    hosts::expand(&list).ok_or_else(|| Error::plain(format!("Invalid hostlist: {list}")))
}

async fn write_script(call: &Invocation<'_>, words: &[String]) -> Result<()> {
    let (Some("batch_script"), Some(name)) = (words.first().map(String::as_str), words.get(1))
    else {
        return Err(Error::plain("only `write batch_script JOB [FILE]` is supported"));
    };
    let failed = |cause| Error::plain(format!("job script retrieval failed: {cause}"));
    let client = call.client()?;
    let name = JobName::parse(name).ok_or_else(|| failed(verdict::NO_SUCH_JOB))?;
    let record = records::find_one(&client, &name)
        .await?
        .pop()
        .ok_or_else(|| failed(verdict::NO_SUCH_JOB))?;
    let script = Settings::script_of_job(&client.spec(&record.reference()).await?);
    let script = script.ok_or_else(|| failed("the job has no script of its own"))?;
    match words.get(2).cloned().unwrap_or_else(|| format!("slurm-{}.sh", record.id())).as_str() {
        "-" => Ok(std::io::Write::write_all(&mut std::io::stdout(), script.bytes())?),
        path => {
            fs::write(path, script.bytes())
                .map_err(Error::while_trying(format_args!("write {path}")))?;
            print::out(format_args!("batch script for job {} written to {path}\n", record.id()))
        }
    }
}
