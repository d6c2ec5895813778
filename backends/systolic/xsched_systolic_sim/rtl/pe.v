// One cell. Inputs pass to the right and weights pass down, and the sum stays here until a drain
// shifts it to the left.
module pe #(
    parameter DATA_BITS = 16
) (
    input                      clock,
    input                      reset,
    input                      drain,
    input      [DATA_BITS-1:0] input_in,
    input      [DATA_BITS-1:0] weight_in,
    input      [DATA_BITS-1:0] sum_in,
    output reg [DATA_BITS-1:0] input_out,
    output reg [DATA_BITS-1:0] weight_out,
    output reg [DATA_BITS-1:0] sum
);
  always @(posedge clock)
    if (reset) begin
      input_out <= 0;
      weight_out <= 0;
      sum <= 0;
    end else begin
      input_out <= input_in;
      weight_out <= weight_in;
      sum <= drain ? sum_in : sum + input_in * weight_in;
    end
endmodule
