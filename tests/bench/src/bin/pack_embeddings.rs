//! Converts a `Model2Vec` model to the files in `common/extract/model/embeddings`, whose README has the format.

use std::{collections::HashMap, error::Error, fs, path::PathBuf};

use safetensors::{Dtype, SafeTensors};

const DIMENSION_COUNT: u16 = 256;
/// The step, in standard deviations, at which 16 uniform levels approximate a normal distribution best.
const QUANTIZATION_STEP: f64 = 0.335;

fn compute_norm(values: impl Iterator<Item = f64>) -> f64 {
    values.map(|value| value * value).sum::<f64>().sqrt()
}

/// Quantizes `vector` to 4 bits for each dimension, with a scale that preserves its norm.
#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "codes are from 0 to 15")]
fn encode_record(vector: &[f64]) -> Vec<u8> {
    let norm = compute_norm(vector.iter().copied());
    let step = norm / f64::from(DIMENSION_COUNT).sqrt() * QUANTIZATION_STEP;
    let codes: Vec<_> =
        vector.iter().map(|value| ((value / step).floor().clamp(-8.0, 7.0) + 8.0) as u8).collect();
    let scale = (norm / compute_norm(codes.iter().map(|code| f64::from(*code) - 7.5))) as f32;
    let (first_half, second_half) = codes.split_at(codes.len() / 2);
    let packed_codes = first_half.iter().zip(second_half).map(|(low, high)| low | high << 4);
    scale.to_le_bytes().into_iter().chain(packed_codes).collect()
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<PathBuf> = std::env::args_os().skip(1).map(Into::into).collect();
    let [model_directory, output_directory] = &arguments[..] else {
        return Err("usage: pack_embeddings MODEL_DIRECTORY OUTPUT_DIRECTORY".into());
    };
    let mut tokenizer: serde_json::Value =
        serde_json::from_slice(&fs::read(model_directory.join("tokenizer.json"))?)?;
    let rows_by_token: HashMap<String, usize> = serde_json::from_value(tokenizer["model"]["vocab"].take())?;
    let model_bytes = fs::read(model_directory.join("model.safetensors"))?;
    let tensor = SafeTensors::deserialize(&model_bytes)?.tensor("embeddings")?;
    let expected_shape = [rows_by_token.len(), DIMENSION_COUNT.into()];
    if tensor.dtype() != Dtype::F32 || tensor.shape() != expected_shape {
        return Err(format!("the tensor `embeddings` must have type F32 and shape {expected_shape:?}").into());
    }
    let values: Vec<_> =
        tensor.data().as_chunks().0.iter().map(|bytes| f64::from(f32::from_le_bytes(*bytes))).collect();
    let mut tokens: Vec<_> = rows_by_token.into_iter().collect();
    tokens.sort_by_key(|(_, row)| *row);

    let (mut vocabulary, mut records) = (String::new(), Vec::new());
    for ((token, _), vector) in tokens.iter().zip(values.chunks(DIMENSION_COUNT.into())) {
        if token.strip_prefix("##").unwrap_or(token).bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            vocabulary.extend([token, "\n"]);
            records.extend(encode_record(vector));
        }
    }
    fs::write(output_directory.join("vocabulary.txt"), vocabulary)?;
    Ok(fs::write(output_directory.join("vectors.bin"), records)?)
}
