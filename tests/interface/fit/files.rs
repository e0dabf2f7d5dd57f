//! Timings files as people save them, and what is wrong with those that are refused.

use rooftest::{Fit, Result, Timings};
use rstest::rstest;

use super::{assert_warns, json, spec};

fn load(text: &str) -> Result<Timings> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("t.csv"), text).unwrap();
    Timings::load(folder.path().join("t.csv"))
}

/// Each row as `workload microseconds`, sorted. The rows that a fit is tested on show them.
fn rows_of(text: &str) -> Vec<String> {
    let timings = load(text).unwrap();
    let report = json(&Fit::tested_on(&spec(), &timings, &timings).unwrap());
    let row = |row: &serde_json::Value| {
        let time_us = row["measured_s"].as_f64().unwrap() * 1e6;
        format!("{} {time_us:.3}", row["workload"].as_str().unwrap())
    };
    let mut rows = Vec::from_iter(report["worst"].as_array().unwrap().iter().map(row));
    rows.sort();
    rows
}

#[rstest]
#[case::clean("op,format,n,k,time_us\ngemv,f16,128,64,2.732\ngemv,f16,4096,64,1250.5\n")]
#[case::windows(
    "\u{feff}op,format,n,k,time_us\r\ngemv,f16,128,64,2.732\r\ngemv,f16,4096,64,1250.5"
)]
#[case::case_and_order(
    "Time (µs), K ,N,FORMAT,Op\n2.732, 64,128,FP16,GEMV\n1250.5,64,4096, \"half\",Gemv"
)]
#[case::title(
    "Run 7, \"n, k\n\nop,format,n,k,time_us\n\ngemv,f16,128,64,2.732\n,,,,\n# hot\ngemv,f16,4096,64,1250.5"
)]
#[case::german("sep=;\nop;format;n;k;time_us\ngemv;f16;128;64;2,732\ngemv;f16;4.096;64;1.250,5")]
#[case::french("op;format;n;k;time_us\ngemv;f16;128;64;2,732\ngemv;f16;4\u{202f}096;64;1 250,5")]
#[case::semicolons_and_points(
    "op;format;n;k;time_us\ngemv;f16;128;64;2.732\ngemv;f16;4096;64;1250.5"
)]
#[case::tabs(
    "op\tformat\tn\tk\ttime_ns\ngemv\tf16\t128\t64\t2732\ngemv\tf16\t4,096\t64\t1,250,500"
)]
#[case::grouped("op,format,n,k,time_us\ngemv,f16,128,64,2.732\ngemv,f16,\"4,096\",64,\"1,250.5\"")]
#[case::pandas(
    ",op,format,m,n,k,rows,time_ms\n0,gemv,f16,1.0,128.0,64.0,,0.002732\n1,gemv,f16,,4096.0,64.0,NaN,1.2505"
)]
#[case::scientific(
    "op,format,n,k,time_s\ngemv,f16,128,64,2.732E-06\ngemv,f16,4.096e3,64,1.2505e-3"
)]
#[case::notes(
    "op,format,n,k,time_us,note\ngemv,f16,128,64,2.732,\"a,\nb\"\ngemv,f16,4096,64,1250.5"
)]
#[case::joined(
    "op,format,n,k,time_us\ngemv,f16,128,64,2.732\n\u{feff}op,format,n,k,time_us\ngemv,f16,4096,64,1250.5"
)]
#[case::torch(
    "Operator,dtype,n,k,latency_us\ngemv,torch.float16,128,64,2.732\ngemv,torch.half,4096,64,1250.5"
)]
#[case::a_delimiter_after_each_row(
    "op,format,n,k,time_us,iters\ngemv,f16,128,64,2.732,100,\ngemv,f16,4096,64,1250.5,100,"
)]
fn every_way_of_saving_reads_alike(#[case] text: &str) {
    let right = ["gemv:n=128,k=64,format=f16 2.732", "gemv:n=4096,k=64,format=f16 1250.500"];
    assert_eq!(rows_of(text), right);
}

#[test]
fn each_row_takes_the_keys_of_its_own_operator() {
    let text = "op,format,act,m,n,k,sparsity,bias,c_in,h,w,c_out,kernel,time_us
        gemm,int8,bf16,2,3,4,,TRUE,,,,,,5
        spmm,f32,,20,30,40,90%,,,,,,,6
        conv2d,f16,-,,,,,no,3,8,9,4,1X7,7";
    let right = [
        "conv2d:c_in=3,h=8,w=9,c_out=4,kernel=1x7,format=f16 7.000",
        "gemm:m=2,n=3,k=4,bias=1,format=int8,act=bf16 5.000",
        "spmm:m=20,n=30,k=40,sparsity=0.9,format=f32 6.000",
    ];
    assert_eq!(rows_of(text), right);
}

#[test]
fn a_column_that_changes_no_work_is_only_named() {
    let text = "op,format,m,n,k,gpu,run,batch_size,time_us\ngemm,f16,1,2,3,t4,1,1,9\ngemm,f16,1,2,3,t4,5,1,90";
    let fit = Fit::new(&spec(), &load(text).unwrap()).unwrap();
    assert_warns(fit.warnings(), "columns not read: `gpu`, `run`, `batch_size`");
}

#[rstest]
#[case("op,format,m,n,k,batch_count,time_us\ngemm,f16,8,16,32,256,280")]
#[case(
    "Problem,OperationKind,Operation,m,n,k,A,B,C,batch_count,cta_m,Runtime,GFLOPs
     1,gemm,cutlass_tensorop,8,16,32,f16:row,f16:column,f16:column,256,128,0.28,7.5"
)]
fn other_tools_names_are_read(#[case] text: &str) {
    assert_eq!(rows_of(text), ["gemm:m=8,n=16,k=32,batch=256,format=f16 280.000"]);
}

#[rstest]
#[case("trans_b,stride_b,batch_stride_a", "1,4096,4096")]
#[case("bias_type,workgroup_size,accum_dtype", "none,256,f32")]
#[case("height,width,padding", "4,4,2")]
fn names_that_only_resemble_keys_pass(#[case] names: &str, #[case] cells: &str) {
    let text = format!("op,format,m,n,k,time_us,{names}\ngemm,f16,1,2,3,9,{cells}");
    assert_eq!(rows_of(&text), ["gemm:m=1,n=2,k=3,format=f16 9.000"]);
}

#[test]
fn a_count_of_any_name_is_refused_where_the_times_follow_it() {
    let fit = |time_us: fn(u32, u32) -> u32| {
        let row = |(size, count): (u32, u32)| {
            format!("add,f32,{size}000000,{count},{}\n", time_us(size, count))
        };
        let rows: String = (1..).zip([16, 1, 64, 4, 2, 32]).map(row).collect();
        Fit::new(&spec(), &load(&format!("op,format,n,q,time_us\n{rows}")).unwrap())
    };
    assert!(fit(|size, _| 50 * size + 3).is_ok());
    assert!(
        fit(|size, count| 50 * size * count).unwrap_err().to_string().contains("the column `q`")
    );
}

#[test]
fn a_file_in_a_windows_code_page_is_refused_with_the_way_to_save_it() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, b"op;format;n;Time (\xb5s)\r\nadd;f16;1;2,5\r\n").unwrap();
    assert!(Timings::load(&file).unwrap_err().to_string().contains("CSV UTF-8"));
}

#[rstest]
#[case("\n", "t.csv: is empty")]
#[case("gemm,f16,1,2,3,4", "has no header")]
#[case("op,format,n,time_us\n", "there are no rows")]
#[case("op,fromat,n,time_us", "line 1: the header has no column `format`; is `fromat` meant")]
#[case("title\nop,format,n,time", "line 2: the header has no column `time_us`; is `time` meant")]
#[case("op,format,n,time_us,time_ms", "both `time_us` and `time_ms`")]
#[case("op,format,n,N,time_us", "the column `n` is given twice")]
#[case("op,format,rows,colls,time_us\nsoftmax,f16,1,2,3", "no column `cols`; is `colls` meant")]
#[case(
    "op,format,n,time_us\n\n\nadd,f16,1,2\n\nadb,f16,1,2",
    "line 6: unknown operator `adb`; did you mean `add`?"
)]
#[case("op,format,n,time_us\nadd,,1,2", "line 2: `format` is empty")]
#[case("op,format,n,time_us\nadd,f16,,2", "line 2: `n` is missing")]
#[case("op,format,n,time_us\nadd,f16,2.5,2", "line 2: `n` must be a whole number")]
#[case("op,format,n,time_us\nadd,f16,0,2", "line 2: `n` must be at least 1")]
#[case("op,format,n,time_us\nadd,f16,1", "line 2: `time_us` is empty")]
#[case("op,format,n,time_us\nadd,f16,1,0", "line 2: time_us: a time must be from 1 ns")]
#[case("op,format,n,time_us\nadd,f16,1,-2", "a time must be from 1 ns")]
#[case("op,format,n,time_us\nadd,f16,1,1e999", "a time must be from 1 ns")]
#[case("op,format,n,time_us\nadd,f16,1,NaN", "`NaN` is not a number")]
#[case("op,format,n,time_us\nadd,f16,1,3 ms", "`3 ms` is not a number")]
#[case("op,format,n,time_us\nadd,f16,1,2,5", "line 2: has 5 cells, and the header has 4")]
#[case("op,format,n,time_us\nadd,f16,1,\"1,234\"", "`1,234` may be 1234 or 1.234")]
#[case("op;format;n;time_us\nadd;f16;1;1.234", "`1.234` may be 1.234 or 1234")]
#[case(
    "op;format;n;time_us\nadd;f16;1;2,5\nadd;f16;2;2.5",
    "line 3: time_us: `2.5` has a decimal point, and line 2"
)]
#[case("op,format,m,n,k,time_us\ngemv,f16,8,2,3,4", "`m` is 8, and gemv has only n, k")]
#[case(
    "op,format,n,time_us,note\nadd,f16,1,2,\"hot\nadd,f16,2,3,",
    "line 2: a quote is not closed"
)]
#[case(
    "op,format,m,n,k,bacth,time_us\ngemm,f16,1,2,3,8,9",
    "line 2: the column `bacth` is 8, and seems to give `batch`"
)]
#[case("op,format,m,n,k,Batch Size,time_us\ngemm,f16,1,2,3,8,9", "the column `batch_size` is 8")]
#[case(
    "op,format,heads,q_len,head_dim,mask_type,time_us\nattention,f16,1,2,3,causal,9",
    "the column `mask_type`"
)]
#[case(
    "op,format,n,copies,time_us\nadd,f16,1,1,2\nadd,f16,1,64,90",
    "the column `copies`, which is not read"
)]
#[case("op,format,n,time_us,note\nadd,f16,1,549,\nadd,f16,2,3,412,", "line 3: has 6 cells")]
#[case("op,format,n,time_us,note\nadd,f16,1,549\nadd,f16,2,3,412", "line 3: has 5 cells")]
#[case("op,format,m,n,k,max_batch_size,time_us\ngemm,f16,1,2,3,8,9", "the column `max_batch_size`")]
#[case("op,format,n,k,quant,time_us\ngemv,f16,2,3,q4_0,9", "the column `quant` is q4_0")]
#[case("op,format,n,k,mode,time_us\ngemv,f16,2,3,bwd,9", "the column `mode` is bwd")]
fn a_bad_file_is_refused_with_its_line_and_cause(#[case] text: &str, #[case] cause: &str) {
    let message = load(text).unwrap_err().to_string();
    assert!(message.contains("t.csv: ") && message.contains(cause), "{message}");
}

proptest::proptest! {
    #[test]
    fn no_row_panics(row in "(add|spmm|#|\"|é)?,(f16)?(,[-+0-9.,eE%\"' é\n]{0,6}){3,6}") {
        if let Ok(timings) = load(&format!("op,format,n,m,k,sparsity,time_us\n{row}")) {
            let fit = Fit::new(&spec(), &timings).map_err(|error| error.kind());
            assert!(matches!(fit, Ok(_) | Err(rooftest::ErrorKind::Input)));
        }
    }
}
