#include "daemon/codecs/images/jpeg_library.h"

#include "base/size.h"
#include "daemon/codecs/images/image.h"
#include "kernels/jpeg_colour.h"

#include <setjmp.h>
#include <stdio.h>

#include <jpeglib.h>
/* After jpeglib.h, whose configuration decides which messages there are. */
#include <jerror.h>

/* One use of the library, which reports errors by jumping out of it. */
struct run {
    struct jpeg_decompress_struct input;
    struct jpeg_compress_struct output;
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
    struct error *error;

    struct ledger *ledger;
    uint64_t charged;
    struct buffer result;
};

static _Noreturn void escape(struct run *run)
{
    longjmp(run->escape, 1);
}

static void on_error(j_common_ptr common)
{
    struct run *run = common->client_data;
    char text[JMSG_LENGTH_MAX];
    common->err->format_message(common, text);
    if (common->err->msg_code == JERR_OUT_OF_MEMORY) {
        error_set(run->error, ERROR_MEMORY, "out of memory while decoding");
    } else {
        image_fail_damaged(run->error, "JPEG", text);
    }
    escape(run);
}

static void describe_early_end(struct run *run)
{
    const struct jpeg_decompress_struct *input = &run->input;
    unsigned row = input->input_iMCU_row * (unsigned)input->max_v_samp_factor * DCTSIZE;
    if (!input->input_scan_number) {
        image_fail_in_header(run->error, "JPEG");
    } else if (input->input_scan_number > 1 || input->progressive_mode) {
        error_set(run->error, ERROR_DATA, "JPEG data ends in scan %d; replace or remove the file",
                  input->input_scan_number);
    } else {
        image_fail_at_row(run->error, "JPEG", MIN(row, input->image_height), input->image_height);
    }
}

/* After these warnings the library would make pixels up. The others lose nothing. */
static void on_message(j_common_ptr common, int level)
{
    switch (level < 0 ? common->err->msg_code : JMSG_NOMESSAGE) {
    case JWRN_JPEG_EOF:
    case JWRN_HIT_MARKER:
        describe_early_end(common->client_data);
        escape(common->client_data);
    case JWRN_ARITH_BAD_CODE:
    case JWRN_HUFF_BAD_CODE:
    case JWRN_MUST_RESYNC:
        on_error(common);
        break;
    default:
        break;
    }
}

static void on_progress(j_common_ptr common)
{
    struct run *run = common->client_data;
    if (run->input.input_scan_number > JPEG_SCANS_MAX) {
        error_set(run->error, ERROR_DATA, "the JPEG has more than %d scans", JPEG_SCANS_MAX);
        escape(run);
    }
}

static void read_header(struct run *run, const struct buffer *file)
{
    struct jpeg_decompress_struct *input = &run->input;
    input->err = jpeg_std_error(&run->errors);
    input->client_data = run;
    run->errors.error_exit = on_error;
    run->errors.emit_message = on_message;
    jpeg_create_decompress(input);
    run->progress.progress_monitor = on_progress;
    input->progress = &run->progress;

    jpeg_mem_src(input, file->data, file->size);
    jpeg_read_header(input, TRUE);
    const struct raster size = {input->image_width, input->image_height, 1, .dtype = DTYPE_UINT8};
    if (!raster_check(&size, run->error)) {
        escape(run);
    }
}

/* Reads the header and calls `action`. Its result, if it makes one, goes to `result`. */
static bool with_header(struct run *run, const struct buffer *file,
                        void (*action)(struct run *run, void *context), void *context)
{
    if (setjmp(run->escape)) {
        return false;
    }
    read_header(run, file);
    action(run, context);
    return true;
}

static bool use_library(const struct buffer *file, void (*action)(struct run *run, void *context),
                        void *context, struct buffer *result, struct error *error)
{
    struct run run = {.error = error, .ledger = file->ledger};
    bool done = with_header(&run, file, action, context);
    jpeg_destroy_compress(&run.output);
    jpeg_destroy_decompress(&run.input);
    ledger_refund(run.ledger, run.charged, FOR_TRANSIT);
    if (done && result) {
        *result = run.result;
    } else {
        buffer_destroy(&run.result);
    }
    return done;
}

static void create_result(struct run *run, uint64_t bytes)
{
    if (!buffer_create(&run->result, run->ledger, bytes, run->error)) {
        escape(run);
    }
}

/* The library is about to hold every coefficient of the image. */
static void charge_coefficients(struct run *run)
{
    uint64_t bytes = 0;
    for (int index = 0; index < run->input.num_components; index++) {
        const jpeg_component_info *component = &run->input.comp_info[index];
        bytes +=
            (uint64_t)component->width_in_blocks * component->height_in_blocks * sizeof(JBLOCK);
    }
    if (!ledger_charge(run->ledger, bytes, FOR_TRANSIT, run->error)) {
        escape(run);
    }
    run->charged = bytes;
}

/* ---- Layout ---- */

static bool suits_kernels(const struct jpeg_decompress_struct *input)
{
    const jpeg_component_info *components = input->comp_info;
    if (input->jpeg_color_space == JCS_GRAYSCALE) {
        return true;
    }
    return input->jpeg_color_space == JCS_YCbCr && input->image_width >= JPEG_WIDTH_MIN &&
           components[0].h_samp_factor <= 2 && components[0].v_samp_factor <= 2 &&
           components[1].h_samp_factor == 1 && components[1].v_samp_factor == 1 &&
           components[2].h_samp_factor == 1 && components[2].v_samp_factor == 1;
}

/* False if there is no table, or it holds more codes than its lengths allow. */
static bool convert_huffman(const JHUFF_TBL *table, struct jpeg_huffman *huffman)
{
    int32_t code = 0;
    int32_t place = 0;
    for (int length = 1; table && length <= JPEG_CODE_BITS; length++) {
        huffman->offsets[length - 1] = place - code;
        place += table->bits[length];
        code += table->bits[length];
        if (code >= 1 << length) {
            return false;
        }
        huffman->limits[length - 1] = code << (JPEG_CODE_BITS - length);
        code *= 2;
    }
    if (table) {
        memcpy(huffman->symbols, table->huffval, MIN((size_t)place, sizeof huffman->symbols));
    }
    return table != NULL;
}

static bool convert_tables(const struct jpeg_decompress_struct *input, struct jpeg_tables *tables)
{
    for (int index = 0; index < input->num_components; index++) {
        const jpeg_component_info *component = &input->comp_info[index];
        int dc = component->dc_tbl_no;
        int ac = component->ac_tbl_no;
        int quantization = component->quant_tbl_no;
        if (input->cur_comp_info[index] != component || dc > 1 || ac > 1 ||
            quantization >= NUM_QUANT_TBLS || !input->quant_tbl_ptrs[quantization] ||
            !convert_huffman(input->dc_huff_tbl_ptrs[dc], &tables->huffman[dc]) ||
            !convert_huffman(input->ac_huff_tbl_ptrs[ac], &tables->huffman[2 + ac])) {
            return false;
        }
        tables->dc_table[index] = (uint8_t)dc;
        tables->ac_table[index] = (uint8_t)(2 + ac);
        memcpy(tables->quantization[index], input->quant_tbl_ptrs[quantization]->quantval,
               sizeof tables->quantization[index]);
    }
    return true;
}

/* 0 unless every restart falls between runs, where the index resets a decoder anyway. */
static uint32_t count_restart_runs(const struct picture *picture, uint32_t interval)
{
    uint32_t across = (uint32_t)jpeg_mcus_across(picture);
    if (interval % across == 0) {
        return interval / across * (uint32_t)jpeg_runs_across(picture);
    }
    bool are_whole = interval % JPEG_RUN_MCUS == 0 && across % JPEG_RUN_MCUS == 0;
    return are_whole ? interval / JPEG_RUN_MCUS : 0;
}

static void read_layout(struct run *run, void *context)
{
    const struct jpeg_decompress_struct *input = &run->input;
    struct jpeg_layout *layout = context;
    /* A lone component has one block to an MCU, whatever its header says. */
    bool is_grey = input->num_components == 1;
    layout->picture = (struct picture){
        .width = input->image_width,
        .height = input->image_height,
        .components = (uint8_t)input->num_components,
        .luma_across = (uint8_t)(is_grey ? 1 : input->comp_info[0].h_samp_factor),
        .luma_down = (uint8_t)(is_grey ? 1 : input->comp_info[0].v_samp_factor),
    };
    layout->scan_offset -= input->src->bytes_in_buffer;

    if (!suits_kernels(input)) {
        layout->kind = JPEG_FOREIGN;
        return;
    }
    layout->restart_runs = count_restart_runs(&layout->picture, input->restart_interval);
    if (input->progressive_mode || input->arith_code ||
        (input->restart_interval && !layout->restart_runs) ||
        input->comps_in_scan != input->num_components || !convert_tables(input, &layout->tables)) {
        layout->kind = JPEG_RECODABLE;
    }
}

bool jpeg_library_layout(const struct buffer *file, struct jpeg_layout *layout, struct error *error)
{
    *layout = (struct jpeg_layout){.kind = JPEG_PLAIN, .scan_offset = file->size};
    return use_library(file, read_layout, layout, NULL, error);
}

/* ---- Recoding ---- */

/* Where a progressive file leaves bits out, the library smooths the blocks as it decodes them. */
static bool has_every_bit(const struct jpeg_decompress_struct *input)
{
    for (int component = 0; input->coef_bits && component < input->num_components; component++) {
        for (int place = 0; place < DCTSIZE2; place++) {
            if (input->coef_bits[component][place] != 0) {
                return false;
            }
        }
    }
    return true;
}

static void do_nothing(j_compress_ptr output)
{
}

static boolean on_output_full(j_compress_ptr output)
{
    escape(output->client_data);
}

static void recode(struct run *run, void *context)
{
    charge_coefficients(run);
    jvirt_barray_ptr *coefficients = jpeg_read_coefficients(&run->input);
    if (!has_every_bit(&run->input)) {
        escape(run);
    }

    create_result(run, *(const uint64_t *)context);
    struct jpeg_destination_mgr destination = {
        .next_output_byte = run->result.data,
        .free_in_buffer = run->result.size,
        .init_destination = do_nothing,
        .empty_output_buffer = on_output_full,
        .term_destination = do_nothing,
    };
    struct jpeg_compress_struct *output = &run->output;
    output->err = &run->errors;
    output->client_data = run;
    jpeg_create_compress(output);
    output->dest = &destination;
    jpeg_copy_critical_parameters(&run->input, output);
    output->optimize_coding = TRUE;
    jpeg_write_coefficients(output, coefficients);
    jpeg_finish_compress(output);
    output->dest = NULL;
    run->result.size -= destination.free_in_buffer;
}

bool jpeg_library_recode(const struct buffer *file, uint64_t limit, struct buffer *plain)
{
    struct error ignored;
    return use_library(file, recode, &limit, plain, &ignored);
}

/* ---- Pixels ---- */

static void describe(struct run *run, void *context)
{
    struct jpeg_decompress_struct *input = &run->input;
    struct raster *raster = context;
    raster->width = input->image_width;
    raster->height = input->image_height;
    raster->dtype = DTYPE_UINT8;
    if (input->num_components == 1) {
        raster->channels = 1;
        raster->colours = COLOURS_GRAY;
        input->out_color_space = JCS_GRAYSCALE;
    } else if (input->num_components == 4) {
        raster->channels = 4;
        raster->colours = COLOURS_CMYK;
        input->out_color_space = JCS_CMYK;
    } else {
        raster->channels = 3;
        raster->colours = COLOURS_RGB;
        input->out_color_space = JCS_RGB;
    }
}

bool jpeg_library_describe(const struct buffer *file, struct raster *raster, struct error *error)
{
    return use_library(file, describe, raster, NULL, error);
}

static void decode_pixels(struct run *run, void *context)
{
    struct jpeg_decompress_struct *input = &run->input;
    struct raster *raster = context;
    describe(run, raster);
    size_t row_bytes = raster->width * raster_pixel_bytes(raster);
    if (jpeg_has_multiple_scans(input)) {
        charge_coefficients(run);
    }
    create_result(run, row_bytes * raster->height);

    jpeg_start_decompress(input);
    while (input->output_scanline < input->output_height) {
        uint8_t *row = run->result.data + row_bytes * input->output_scanline;
        jpeg_read_scanlines(input, &row, 1);
        if (raster->colours == COLOURS_CMYK) {
            /* Adobe stores the inks inverted. */
            for (size_t index = 0; index < row_bytes; index++) {
                row[index] = (uint8_t)(UINT8_MAX - row[index]);
            }
        }
    }
}

bool jpeg_library_pixels(const struct buffer *file, struct raster *raster, struct error *error)
{
    return use_library(file, decode_pixels, raster, &raster->samples, error);
}
