//! Runs a tool call, plus the control requests which verify that its result depends on its input.

use futures::{FutureExt, future::BoxFuture};
use serde_json::{Value, json};

use super::extractor::Extractor;
use crate::{
    InputValues, RecipeError, ReplayHost, SiteSession, SiteToolCall, Tool, format::tool::Replay, parse::words,
};

/// Inputs that match no record. Each has two capitalized words, which reveal how a page encodes spaces and case.
pub(crate) const PROBE_INPUTS: [&str; 2] = ["Zqxjv Wkpfy", "Vjqzx Yfwkp"];

pub struct RecordPage {
    pub(crate) records: Vec<Value>,
    pub(crate) has_more: Option<bool>,
    /// Name and value of the result field that identifies the next page: `nextCursor` or `nextPage`.
    pub(crate) next_page: Option<(&'static str, Value)>,
}

/// An empty last page.
impl Default for RecordPage {
    fn default() -> Self {
        Self { records: Vec::new(), has_more: Some(false), next_page: None }
    }
}

impl From<RecordPage> for Value {
    fn from(RecordPage { records, has_more, next_page: next }: RecordPage) -> Self {
        let mut result = json!({ "records": records, "hasMore": has_more });
        if let Some((name, value)) = next {
            result[name] = value;
        }
        result
    }
}

/// Fetches one page of records for a call, over HTTP or through the browser.
pub(crate) trait RecordSource: Send {
    fn fetch_page<'a>(&'a mut self, call: &'a SiteToolCall)
    -> BoxFuture<'a, Result<RecordPage, RecipeError>>;
}

/// Returns an input that matches no record, in the same format as `example`: number, slug (`is_id`) or text.
pub(crate) fn build_probe_input(example: &str, probe_index: usize, is_id: bool) -> String {
    if example.bytes().all(|byte| byte.is_ascii_digit()) {
        (987_654_321 + probe_index).to_string()
    } else if is_id {
        PROBE_INPUTS[probe_index].to_lowercase().replace(' ', "-")
    } else {
        PROBE_INPUTS[probe_index].to_owned()
    }
}

pub(crate) struct HttpRecordSource<'a> {
    pub(crate) replay: &'a Replay,
    pub(crate) host: &'a dyn ReplayHost,
    pub(crate) session: &'a mut SiteSession,
}

impl RecordSource for HttpRecordSource<'_> {
    fn fetch_page<'a>(
        &'a mut self,
        call: &'a SiteToolCall,
    ) -> BoxFuture<'a, Result<RecordPage, RecipeError>> {
        async move {
            let Replay { chain, extractor, paging } = self.replay;
            let later_paging =
                call.page.as_ref().map(|_| paging.as_ref().ok_or(RecipeError::NoPaging)).transpose()?;
            let (chain, extractor) = later_paging.map_or((chain, extractor), |later_paging| {
                (&later_paging.chain, later_paging.extractor.as_ref().unwrap_or(extractor))
            });
            let Some(response) = chain.run(self.host, self.session, call).await? else {
                return Ok(RecordPage::default());
            };
            let page_number = call.page.as_ref().and_then(|page| page.parse::<usize>().ok()).unwrap_or(1);
            let preceding_count = later_paging
                .filter(|later_paging| later_paging.cursor.is_none())
                .map(|later_paging| later_paging.page_size.saturating_mul(page_number.saturating_sub(1)));
            let extraction = extractor.extract_and_validate(&response, &call.values, preceding_count)?;
            let (has_more, records) =
                (extractor.has_more(&extraction), extraction.records.unwrap_or_default());
            let has_cursor = paging.as_ref().is_some_and(|paging| paging.cursor.is_some());
            let has_more = if records.is_empty() && !has_cursor { Some(false) } else { has_more };
            let Some(paging) = paging.as_ref().filter(|_| has_more != Some(false)) else {
                return Ok(RecordPage { records, has_more, next_page: None });
            };
            let next = match &paging.cursor {
                Some(source) => source
                    .extract_value(&response)
                    .filter(|cursor| call.page.as_ref() != Some(cursor))
                    .map(|cursor| ("nextCursor", cursor.into())),
                None => Some(("nextPage", page_number.saturating_add(1).into())),
            };
            if next.is_none() && extraction.has_more == Some(true) && later_paging.is_none() {
                return Err(RecipeError::SchemaChanged);
            }
            Ok(RecordPage { records, has_more: Some(next.is_some()), next_page: next })
        }
        .boxed()
    }
}

/// Fetches the records for a probe input. Returns `None` if the site rejects the probe, which shows that it reads the
/// input.
async fn fetch_negative_control(
    record_source: &mut dyn RecordSource,
    extractor: &Extractor,
    call: &SiteToolCall,
) -> Result<Option<Vec<Value>>, RecipeError> {
    match record_source.fetch_page(call).await {
        Ok(record_page) => Ok(Some(record_page.records)),
        Err(error) if error.is_final() || error.needs_sign_in() || error == RecipeError::Challenge => {
            Err(error)
        }
        Err(RecipeError::Status(status @ 500..))
            if extractor.no_results_signature.as_ref().is_none_or(|signature| signature.status != status) =>
        {
            Err(RecipeError::Status(status))
        }
        Err(_) => Ok(None),
    }
}

/// Fetches `call`, then sends the control requests that distinguish a real result from a default list, and an empty
/// result from a broken tool.
pub(crate) async fn fetch_and_verify(
    record_source: &mut dyn RecordSource,
    tool: &Tool,
    extractor: &Extractor,
    call: &SiteToolCall,
) -> Result<RecordPage, RecipeError> {
    let (record_page, example) =
        (record_source.fetch_page(call).await?, SiteToolCall::for_first_page(&tool.example));
    if record_page.records.is_empty() && !call.values.is_empty() {
        let example_has_records = !record_source.fetch_page(&example).await?.records.is_empty();
        return if example_has_records { Ok(record_page) } else { Err(RecipeError::IgnoredInput) };
    }
    for (name, _) in
        call.values.iter().filter(|(_, value)| !words::all_records_contain(&record_page.records, value))
    {
        let mut probe = SiteToolCall::for_first_page(&call.values);
        probe.values.insert(
            name.clone(),
            build_probe_input(
                tool.example.get(name).map_or("", String::as_str),
                0,
                tool.kind == crate::SiteToolKind::Detail,
            ),
        );
        let Some(probe_records) = fetch_negative_control(record_source, extractor, &probe)
            .await?
            .filter(|probe_records| !probe_records.is_empty())
        else {
            continue;
        };
        if extractor.no_results_signature.as_ref().is_some_and(|signature| !signature.has_records) {
            return Err(RecipeError::IgnoredInput);
        } else if probe_records == record_page.records {
            // These are the site's fallback records for no match, unless the example input returns them too.
            let is_input_applied = record_source.fetch_page(&example).await?.records != probe_records;
            return if is_input_applied { Ok(RecordPage::default()) } else { Err(RecipeError::IgnoredInput) };
        }
    }
    Ok(record_page)
}

pub(crate) async fn has_distinct_second_page(
    record_source: &mut dyn RecordSource,
    values: &InputValues,
) -> Result<bool, RecipeError> {
    let first = record_source.fetch_page(&SiteToolCall::for_first_page(values)).await?;
    let Some(page) = first.next_page.and_then(|(_, next)| crate::parse::json::scalar_to_string(&next)) else {
        return Ok(false);
    };
    let second =
        record_source.fetch_page(&SiteToolCall { values: values.clone(), page: Some(page) }).await?.records;
    Ok(!second.is_empty() && second != first.records)
}

impl Tool {
    /// Runs `call` over HTTP. Cookies that the site sets are added to `session`.
    pub async fn fetch_records(
        &self,
        host: &dyn ReplayHost,
        session: &mut SiteSession,
        call: &SiteToolCall,
    ) -> Result<RecordPage, RecipeError> {
        let replay = self.get_replay().ok_or(RecipeError::SchemaChanged)?;
        let mut record_source = HttpRecordSource { replay, host, session };
        let record_page = fetch_and_verify(&mut record_source, self, &replay.extractor, call).await?;
        let Some((paging, page)) = replay.paging.as_ref().zip(call.page.as_ref()) else {
            return Ok(record_page);
        };
        if record_page.records.is_empty() && record_page.next_page.is_some() {
            return Ok(record_page);
        }
        // Many sites return their last or first page again for a page number that is out of range.
        let page_number =
            page.parse::<u64>().ok().filter(|page_number| paging.cursor.is_none() && *page_number > 2);
        let previous_page_call = SiteToolCall {
            values: call.values.clone(),
            page: page_number.map(|page_number| (page_number - 1).to_string()),
        };
        if !record_page.records.is_empty()
            && record_source.fetch_page(&previous_page_call).await?.records != record_page.records
            && (page_number.is_none()
                || record_source.fetch_page(&SiteToolCall::for_first_page(&call.values)).await?.records
                    != record_page.records)
        {
            Ok(record_page)
        } else if has_distinct_second_page(&mut record_source, &paging.example).await? {
            Ok(RecordPage::default())
        } else {
            Err(RecipeError::IgnoredInput)
        }
    }
}
