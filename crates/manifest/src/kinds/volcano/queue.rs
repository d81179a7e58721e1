//! Volcano's Queue.

use std::num::NonZeroU16;

use ganger_spec::{Name, Order, QueueSpec, kubernetes, kubernetes::Amounts, limits::QUEUE_DEPTH};

use crate::{catalog::Catalog, identity, quantity, read::Field};

/// The annotation that stands for `preempt` and `reclaim` among the actions of Volcano's scheduler.
const PREEMPTION: &str = "ganger.dev/preemption";

/// The queue, after those that only its hierarchy annotation names.
pub fn queues(root: &Field, catalog: &Catalog) -> Option<Vec<QueueSpec>> {
    let name = identity::object_name(root)?;
    if name == "root" {
        root.skip();
        root.get("metadata").get("name").warn("`root` is the whole cluster, and is not created");
        return None;
    }
    let spec = root.get("spec");
    let mut queue = QueueSpec::new(Name::resembling(name));
    queue.weight = spec.get("weight").int(0..=u16::MAX).and_then(NonZeroU16::new);
    queue.parent =
        spec.get("parent").text().filter(|parent| *parent != "root").map(Name::resembling);
    eviction(root, &mut queue);
    if spec.get("dequeueStrategy").one_of(&["fifo", "traverse"]) == Some("fifo") {
        queue.order = Order::Arrival;
    }
    let status = root.get("status");
    status.skip();
    queue.closed = matches!(status.get("state").text(), Some("Closed" | "Closing"));
    queue.precedence = spec.get("priority").int(0..=i32::MAX).unwrap_or(0);
    spec.get("type").string();
    shares(&spec, &mut queue);

    let mut queues = ancestors(&root.get("metadata").get("annotations"), &mut queue);
    queues.retain(|ancestor| catalog.claim_queue(&ancestor.name));
    queues.push(queue);
    Some(queues)
}

/// Volcano's webhook makes every Queue `reclaimable`, while its scheduler evicts nothing unless it
/// is configured to. So the field alone does not show that anybody wants evictions.
fn eviction(root: &Field, queue: &mut QueueSpec) {
    let switch = root.get("metadata").get("annotations").get(PREEMPTION);
    let reclaimable = root.get("spec").get("reclaimable");
    let is_wanted = switch.one_of(&["true", "false"]) == Some("true");
    let is_refused = !reclaimable.is_true() && reclaimable.is_present();
    if is_wanted && is_refused {
        switch.warn("is ignored: the queue is not `reclaimable`");
    } else if reclaimable.is_true() && !switch.is_present() {
        reclaimable.warn(format!("evicts nothing without the annotation `{PREEMPTION}: \"true\"`"));
    }
    queue.preemption = is_wanted && !is_refused;
    // Volcano lets any pod say that it is not preemptable.
    queue.allow_opt_out = queue.preemption;
}

fn shares(spec: &Field, queue: &mut QueueSpec) {
    let fields =
        [spec.get("guarantee").get("resource"), spec.get("deserved"), spec.get("capability")];
    let [guarantee, deserved, ceiling] = fields.each_ref().map(|field| {
        let amounts = quantity::amounts(field);
        for name in amounts.keys().filter(|name| !kubernetes::is_counted(name)) {
            field.get(name).warn("is ignored: Ganger does not count this resource");
        }
        amounts
    });
    let check = |field: &Field, lesser: &Amounts, greater: &Amounts, what: &str| {
        for (name, amount) in lesser {
            let fits = greater.get(name).is_none_or(|most| amount <= most);
            field.get(name).require(fits, &format!("is more than the queue's `{what}`"));
        }
    };
    check(&fields[0], &guarantee, &deserved, "deserved");
    check(&fields[0], &guarantee, &ceiling, "capability");
    check(&fields[1], &deserved, &ceiling, "capability");
    if !guarantee.is_empty() {
        fields[0].warn("is lent to other queues while it is idle");
    }
    queue.guarantee = kubernetes::resources(&guarantee.into_iter().chain(deserved).collect());
    queue.ceiling = kubernetes::resources(&ceiling);
}

/// `root/eng/prod` puts the queue under one called `root-eng`.
fn ancestors(annotations: &Field, queue: &mut QueueSpec) -> Vec<QueueSpec> {
    let field = annotations.get("volcano.sh/hierarchy");
    let weighed = annotations.get("volcano.sh/hierarchy-weights");
    let Some(path) = field.text() else { return Vec::new() };
    if queue.parent.is_some() || queue.name == QueueSpec::default_name() {
        field.warn("is ignored: the queue's place is given by `parent`, or is fixed");
        return Vec::new();
    }
    let mut segments: Vec<_> = path.split('/').collect();
    let weights = weighed.text().unwrap_or_default().split('/').map(|weight| weight.parse().ok());
    let weights = weights
        .collect::<Option<Vec<NonZeroU16>>>()
        .filter(|weights| weights.len() == segments.len());
    let Some(mut weights) = weights else {
        weighed.error("needs a weight from 1 to 65535 for each step of the hierarchy");
        return Vec::new();
    };
    if segments[0] != "root" {
        segments.insert(0, "root");
        weights.insert(0, NonZeroU16::MIN);
    }
    if segments.len() > QUEUE_DEPTH + 1 {
        field.error(format!("is more than {QUEUE_DEPTH} queues deep"));
        return Vec::new();
    }
    queue.weight = weights.last().copied();
    let ancestor = |depth: usize| {
        let name = Name::resembling(&segments[..=depth].join("-"));
        let parent = queue.parent.replace(name.clone());
        QueueSpec { parent, weight: Some(weights[depth]), ..QueueSpec::new(name) }
    };
    (1..segments.len() - 1).map(ancestor).collect()
}
