//! What tasks run, where, with which resources, and what they made of those.

use console::truncate_str;
use ganger_api::{JobDetail, Task, TaskUse};
use ganger_spec::Bytes;

use super::words::{self, or_dash};
use crate::output::Table;

/// How much of a command a table shows. `status JOB/TASK` has more.
const WIDEST_COMMAND: usize = 100;

/// Adds what is true of all the tasks to a job's facts. Of a lone task, that is everything.
pub fn add_facts(facts: &mut Table, detail: &JobDetail) {
    if let [task] = &detail.tasks[..] {
        for (position, line) in task.command.iter().flat_map(|text| text.lines()).enumerate() {
            facts.row([if position == 0 { "Command" } else { "" }, line]);
        }
        facts.fact("Image", task.image.as_ref());
    }
    let remark = if detail.has_snapshot { ", in a snapshot" } else { "" };
    facts.fact("Folder", common_folder(&detail.tasks).map(|folder| format!("{folder}{remark}")));
    if let [task] = &detail.tasks[..] {
        let each = if task.replicas.total > 1 { " for each replica" } else { "" };
        facts.fact("Resources", words::amounts(&task.resources).map(|amounts| amounts + each));
        facts.fact(if task.nodes.len() > 1 { "Nodes" } else { "Node" }, words::list(&task.nodes));
        facts.fact("GPUs", words::list(&task.gpus));
    }
}

fn common_folder(tasks: &[Task]) -> Option<&String> {
    let first = tasks.first()?.folder.as_ref()?;
    tasks.iter().all(|task| task.folder.as_ref() == Some(first)).then_some(first)
}

/// What [`add_facts`] leaves out when there are several tasks.
pub fn command_table(tasks: &[Task]) -> Table {
    let has_folders =
        common_folder(tasks).is_none() && tasks.iter().any(|task| task.folder.is_some());
    let has_commands = tasks.iter().any(|task| task.command.is_some() || task.image.is_some());
    let mut table = Table::default();
    let optional = [has_folders.then_some("FOLDER"), has_commands.then_some("COMMAND")];
    table.row(
        ["TASK", "RESOURCES", "NODE", "GPUS"].into_iter().chain(optional.into_iter().flatten()),
    );
    for task in tasks {
        let mut row = vec![
            task.name.to_string(),
            or_dash(words::amounts(&task.resources)),
            or_dash(words::list(&task.nodes)),
            or_dash(words::list(&task.gpus)),
        ];
        if has_folders {
            row.push(or_dash(task.folder.as_ref()));
        }
        if has_commands {
            let command = task.command.as_deref().unwrap_or("-");
            let mut cell = truncate_str(command, WIDEST_COMMAND, "...").into_owned();
            if let Some(image) = &task.image {
                cell += &format!(" (in {image})");
            }
            row.push(cell);
        }
        table.row(row);
    }
    table
}

/// Each task's use beside its request. `None` if nothing was measured.
pub fn use_table(tasks: &[Task]) -> Option<Table> {
    let mut table = Table::default();
    table.row(["TASK", "RESOURCE", "REQUESTED", "USED"]);
    for task in tasks {
        let Some(used) = &task.used else { continue };
        let requested = |name| task.resources.get(name).copied();
        let mut row = |name, used: String| {
            let requested = or_dash(requested(name).map(|amount| words::amount(name, amount)));
            table.row([task.name.as_str(), name, &requested, &used]);
        };
        let share = |name, used: f64| {
            let percent = requested(name).map(|requested| 100.0 * used / requested);
            percent.map(|percent| format!(" ({percent:.0}%)")).unwrap_or_default()
        };
        let TaskUse { mean_cpu, peak_memory_bytes: peak, .. } = *used;
        row("cpu", format!("{mean_cpu:.2} on average{}", share("cpu", mean_cpu)));
        row("memory", format!("{} at most{}", Bytes(peak).rough(), share("memory", peak as f64)));
        if requested("gpu").is_some() {
            row("gpu", gpu_use(used));
        }
    }
    tasks.iter().any(|task| task.used.is_some()).then_some(table)
}

fn gpu_use(used: &TaskUse) -> String {
    let mut parts = Vec::new();
    if let Some(percent) = used.mean_gpu_percent {
        parts.push(format!("{percent:.0}% busy on average"));
    }
    if let Some(bytes) = used.peak_gpu_memory_bytes {
        parts.push(format!("{} of its memory at most", Bytes(bytes).rough()));
    }
    if parts.is_empty() { "not measured".into() } else { parts.join(", ") }
}
