//! `sacct`: reports on jobs and their steps, ended or not.

mod columns;

use std::env;

use ganger_api::AccessRole;
use ganger_client::Client;
use jiff::{Timestamp, ZonedDateTime};

use self::columns::{COLUMNS, Entry, Part};
use super::{
    Invocation,
    filter::{Filter, job_names},
};
use crate::{
    allocation::Spool,
    error::{Error, Result},
    options::getopt::Options,
    print,
    records::{self, Record, Row},
    table::{Layout, Report},
    values::{JobName, StepId, Tense, parse_date},
};

pub const OPTIONS: Options = Options(&["account|A|accounts= allclusters|L allocations|X \
    allusers|a array brief|b clusters|M|cluster= delimiter= duplicates|D endtime|E= \
    format|o|fields= help|h helpformat|e jobs|j= json=? local long|l name= noconvert nodelist|N= \
    noheader|n parsable|p parsable2|P partition|r= qos|q= starttime|S= states|s|state= truncate|T \
    units= usage user|u|uid= verbose|v version|V yaml=?"]);

const DEFAULT: &str = "JobID,JobName,Partition,Account,AllocCPUS,State,ExitCode";
const BRIEF: &str = "JobID,State,ExitCode";
const LONG: &str = "JobID,JobIDRaw,JobName,Partition,MaxRSS,NTasks,AllocCPUS,Elapsed,State,ExitCode,ReqMem,ReqTRES,AllocTRES";

pub async fn run(call: &Invocation<'_>) -> Result<u8> {
    call.refuse_operands()?;
    call.refuse(&["json", "qos", "yaml"])?;
    if call.has("helpformat") {
        print::out(
            COLUMNS.iter().map(|column| format!("{}\n", column.heading)).collect::<String>(),
        )?;
        return Ok(0);
    }
    let names = job_names(call.values("jobs"), "Bad job/step specified:")?;
    let report = Report::parse(&format(call), COLUMNS, layout(call))?;
    let unit = call.value("units").or(call.has("noconvert").then_some("M"));
    let unit = unit.and_then(|unit| unit.chars().next()).map(|unit| unit.to_ascii_uppercase());
    let client = call.client()?;
    let records = choose(call, &client, &names).await?;

    let mut text = if call.has("noheader") { String::new() } else { report.heading() };
    for row in records::rows(records, call.has("array")) {
        let parts =
            if call.has("allocations") { vec![Part::Job] } else { parts(&client, &row, &names) };
        let mut entry = Entry { row, part: Part::Job, unit };
        for part in parts {
            entry.part = part;
            text += &report.line(&entry);
        }
    }
    print::out(text)?;
    Ok(0)
}

fn format(call: &Invocation) -> String {
    let mut lists = Vec::new();
    for given in &call.given {
        match given.name {
            "brief" => lists.push(BRIEF),
            "long" => lists.push(LONG),
            "format" => lists.push(&given.value),
            _ => {}
        }
    }
    if lists.is_empty() {
        env::var("SACCT_FORMAT").unwrap_or(DEFAULT.into())
    } else {
        lists.join(",")
    }
}

fn layout(call: &Invocation) -> Layout {
    if !call.has("parsable") && !call.has("parsable2") {
        return Layout::Aligned;
    }
    let delimiter = call.value("delimiter").unwrap_or("|").into();
    Layout::Parsable { delimiter, ends_lines: !call.has("parsable2") }
}

async fn choose(call: &Invocation<'_>, client: &Client, names: &[JobName]) -> Result<Vec<Record>> {
    let now = ZonedDateTime::now();
    let time = |option| -> Result<Option<Timestamp>> {
        let Some(text) = call.value(option) else { return Ok(None) };
        let invalid = || Error::failed(format!("Invalid time specification: {text}"));
        parse_date(text, Tense::Past, &now).map(Some).ok_or_else(invalid)
    };
    let (mut since, until) = (time("starttime")?, time("endtime")?);
    let mut filter = Filter::read(call, client).await?;
    let mut records = if names.is_empty() {
        if filter.users.is_empty() && !call.has("allusers") {
            let identity = client.identity().await?;
            filter.users.extend((identity.role != AccessRole::Admin).then_some(identity.name));
        }
        since = since.or_else(|| parse_date("today", Tense::Past, &now));
        records::list(client, ganger_api::ListQuery { since, ..filter.query() }).await?
    } else {
        records::find(client, names).await?.of_any(names)
    };
    records.retain(|record| {
        filter.passes(record)
            && since.zip(record.job.ended_at).is_none_or(|(since, ended)| since <= ended)
            && until.is_none_or(|until| record.job.submitted_at.as_second() <= until.as_second())
    });
    Ok(records)
}

/// A row's job, its script and its steps, or only the steps that were asked for.
fn parts(client: &Client, row: &Row, names: &[JobName]) -> Vec<Part> {
    let record = &row.record;
    let mut parts = vec![Part::Job];
    if record.started().is_some() {
        parts.extend(record.is_batch().then_some(Part::Batch));
        let steps =
            Spool::of_job(client, record.id()).map(|spool| spool.steps()).unwrap_or_default();
        parts.extend(steps.into_iter().map(Part::Step));
    }
    if names.iter().any(|name| name.step.is_some()) {
        let own = names.iter().filter(|name| [record.id(), record.array()].contains(&name.id));
        let asked: Vec<Option<StepId>> = own.map(|name| name.step).collect();
        parts.retain(|part| asked.contains(&None) || asked.contains(&part.step()));
    }
    parts
}
