//! The gateway on a paused clock, with fakes for its host.

mod affinity;
mod arguments;
mod dispatch;
mod fakes;
mod mutation;
mod nodes;
mod recipes;
mod sitemaps;
mod stdio;
mod tools;

fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap()
        .block_on(future)
}
