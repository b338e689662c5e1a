//! What a running tandem, its supervisor and its harness's `tandem mcp` use, from Linux's `/proc`.

use std::fs;
use std::time::Duration;

const SETTLING: Duration = Duration::from_secs(5);
const IDLE: Duration = Duration::from_secs(20);

pub fn report_idle(pid: u32) {
    std::thread::sleep(SETTLING);
    let before = of(pid);
    std::thread::sleep(IDLE);
    if let Some(((before, _), (after, kilobytes))) = before.zip(of(pid)) {
        let share = 100.0 * (after - before).as_secs_f64() / IDLE.as_secs_f64();
        println!("  idle for {IDLE:?}: {share:.3}% CPU, {:.1} MiB", kilobytes as f64 / 1024.0);
    }
}

fn family(pid: String) -> Vec<String> {
    let tasks = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let children: String =
        tasks.flat_map(|task| fs::read_to_string(task.path().join("children"))).collect();
    children.split_whitespace().flat_map(|child| family(child.to_owned())).chain([pid]).collect()
}

/// CPU time and KiB, with the pages that they share counted once.
pub fn of(pid: u32) -> Option<(Duration, u64)> {
    let read = |path: String| fs::read_to_string(path).ok();
    let is_tandem = |pid: &String| {
        fs::read_link(format!("/proc/{pid}/exe")).is_ok_and(|it| it.ends_with("tandem"))
    };
    let (mut nanoseconds, mut kilobytes) = (0, 0);
    for pid in family(pid.to_string()).into_iter().filter(is_tandem) {
        for task in fs::read_dir(format!("/proc/{pid}/task")).ok()?.flatten() {
            nanoseconds += read(format!("{}/schedstat", task.path().display()))?
                .split(' ')
                .next()?
                .parse::<u64>()
                .ok()?;
        }
        let status = read(format!("/proc/{pid}/smaps_rollup"))?;
        kilobytes += status.split("Pss:").nth(1)?.split_whitespace().next()?.parse::<u64>().ok()?;
    }
    Some((Duration::from_nanos(nanoseconds), kilobytes))
}
