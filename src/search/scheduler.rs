//! Schedules one query: starts engines in batches until one returns results.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, timeout_at};

use super::Searcher;
use super::engine_client::EngineClient;
use super::hit::EngineResults;
use super::query::EngineQuery;
use crate::fetch::service::{ServiceError, to_bounded_duration};

/// The delay before the next batch starts. It is also the minimum wait for the last batch when only
/// specialised engines have returned results.
const BATCH_TIMEOUT: Duration = Duration::from_secs(3);

/// The result of sending one query to one engine.
pub(super) struct EngineOutcome<'a> {
    pub client: &'a EngineClient,
    pub result: Result<EngineResults, ServiceError>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum EngineTaskState {
    Queued,
    Running,
    /// The engine challenged the HTTP client, and can be queried from a browser.
    BrowserQueued,
    BrowserRunning,
    Finished(Instant),
}

/// One engine's progress on one query.
struct EngineTask<'a> {
    outcome: EngineOutcome<'a>,
    state: EngineTaskState,
    /// The value of [`Searcher::is_general`] for this engine.
    is_general: bool,
}

/// The state of one query. It decides which requests to start and when to stop, without I/O.
struct QuerySchedule<'a> {
    searcher: &'a Searcher,
    tasks: Vec<EngineTask<'a>>,
    last_batch_time: Instant,
}

impl Searcher {
    /// Runs `query`, and returns the outcomes in the order of `clients`.
    pub(super) async fn run_in_batches<'a>(
        &'a self,
        clients: &[&'a EngineClient],
        query: EngineQuery<'_>,
    ) -> Vec<EngineOutcome<'a>> {
        let final_deadline =
            Instant::now() + to_bounded_duration(self.profile.search.timeout_seconds);
        let mut schedule = QuerySchedule::new(self, clients);
        let mut requests = FuturesUnordered::new();
        loop {
            let now = Instant::now();
            for (index, client) in schedule.start_requests(now) {
                requests.push(async move { (index, self.query_engine(client, query).await) });
            }
            let deadline = schedule
                .get_early_deadline()
                .map_or(final_deadline, |early_deadline| early_deadline.min(final_deadline));
            let next_batch_time = Some(schedule.last_batch_time + BATCH_TIMEOUT);
            let wake_time = next_batch_time.filter(|&time| time > now).unwrap_or(deadline);
            match timeout_at(wake_time.min(deadline), requests.next()).await {
                Ok(Some((index, result))) => schedule.tasks[index].finish(result),
                Err(_) if Instant::now() < deadline => {}
                Ok(None) | Err(_) => break,
            }
        }
        let started_tasks =
            schedule.tasks.into_iter().filter(|task| task.state != EngineTaskState::Queued);
        started_tasks.map(|task| task.outcome).collect()
    }
}

impl EngineTask<'_> {
    fn finish(&mut self, result: Result<EngineResults, ServiceError>) {
        let can_use_browser = self.state != EngineTaskState::BrowserRunning
            && self.outcome.client.get_browser_fallback(&result).is_some();
        self.state = if can_use_browser {
            EngineTaskState::BrowserQueued
        } else {
            EngineTaskState::Finished(Instant::now())
        };
        self.outcome.result = result;
    }

    /// Unlike `is_general`, this does not depend on `search.engines`.
    fn searches_web(&self) -> bool {
        self.outcome.client.engine.is_general
    }
}

impl<'a> QuerySchedule<'a> {
    fn new(searcher: &'a Searcher, clients: &[&'a EngineClient]) -> Self {
        let create_task = |&client| EngineTask {
            // The result of a request that is still running at the deadline.
            outcome: EngineOutcome { client, result: Err(ServiceError::Timeout) },
            state: EngineTaskState::Queued,
            is_general: searcher.is_general(client),
        };
        Self {
            searcher,
            tasks: clients.iter().map(create_task).collect(),
            last_batch_time: Instant::now(),
        }
    }

    /// Marks the requests that are due as running, and returns each with the index of its task.
    fn start_requests(&mut self, now: Instant) -> Vec<(usize, &'a EngineClient)> {
        let is_overdue = now >= self.last_batch_time + BATCH_TIMEOUT;
        let is_running = |schedule: &Self, filter: fn(&EngineTask<'a>) -> bool| {
            schedule.tasks.iter().any(|task| task.state == EngineTaskState::Running && filter(task))
        };
        let mut requests = Vec::new();
        if self.find_first_hit_time(|task| task.is_general).is_none()
            && (is_overdue || !is_running(self, |task| task.is_general))
        {
            requests = self.start_batch();
        }
        // A browser costs far more than a request, so it starts only if no other general engine
        // has results or is about to return some.
        if self.find_first_hit_time(EngineTask::searches_web).is_none()
            && (is_overdue || !is_running(self, EngineTask::searches_web))
        {
            for (index, task) in self.tasks.iter_mut().enumerate() {
                let fallback = task.outcome.client.get_browser_fallback(&task.outcome.result);
                if let (EngineTaskState::BrowserQueued, Some(client)) = (task.state, fallback) {
                    task.state = EngineTaskState::BrowserRunning;
                    requests.push((index, client));
                }
            }
        }
        requests
    }

    /// Starts the next `search.concurrency` engines, or all the remaining ones if none of those is
    /// general: each specialised engine covers only a small part of the web.
    fn start_batch(&mut self) -> Vec<(usize, &'a EngineClient)> {
        let profile = &self.searcher.profile;
        let (mut requests, mut has_general) = (Vec::new(), false);
        for (index, task) in self.tasks.iter_mut().enumerate() {
            if has_general && requests.len() >= profile.search.concurrency.get() {
                break;
            }
            if task.state != EngineTaskState::Queued {
                continue;
            }
            let client = task.outcome.client;
            match client.get_config_error(profile).or_else(|| client.get_backoff_error()) {
                Some(error) => task.finish(Err(error)),
                None => {
                    task.state = EngineTaskState::Running;
                    has_general |= task.is_general;
                    requests.push((index, client));
                    self.last_batch_time = Instant::now();
                }
            }
        }
        requests
    }

    /// Returns when to stop waiting for the running requests, given the results so far.
    fn get_early_deadline(&self) -> Option<Instant> {
        let needs_browser = |task: &EngineTask| {
            matches!(task.state, EngineTaskState::BrowserQueued | EngineTaskState::BrowserRunning)
        };
        if self.find_first_hit_time(EngineTask::searches_web).is_none()
            && self.tasks.iter().any(needs_browser)
        {
            return None;
        }
        let grace_period = to_bounded_duration(self.searcher.profile.search.grace_seconds);
        if let Some(time) = self.find_first_hit_time(|task| task.is_general) {
            return Some(time + grace_period);
        }
        Some(
            self.find_first_hit_time(|_| true)?.max(self.last_batch_time)
                + grace_period.max(BATCH_TIMEOUT),
        )
    }

    /// Returns when the first task that matches `filter` finished with results.
    fn find_first_hit_time(&self, filter: fn(&EngineTask<'a>) -> bool) -> Option<Instant> {
        let get_hit_time = |task: &EngineTask| match (task.state, &task.outcome.result) {
            (EngineTaskState::Finished(time), Ok(results)) if !results.hits.is_empty() => {
                Some(time)
            }
            _ => None,
        };
        self.tasks.iter().filter(|task| filter(task)).filter_map(get_hit_time).min()
    }
}
