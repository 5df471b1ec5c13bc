@ One return comes before the frame is made, and one from inside the loop. Both kinds of unwind directive describe
@ the frame. n >= 0.

	.syntax	unified
	.arch	armv7-a
	.fpu	neon
	.text
	.thumb
	.global	early_exits
	.type	early_exits, %function
early_exits:
	.fnstart
	.cfi_startproc
	cmp	r2, #0
	it	eq
	bxeq	lr
	.save	{r4-r10, lr}
	push	{r4-r10, lr}
	.cfi_def_cfa_offset 32
	.cfi_offset r4, -32
	.cfi_offset r5, -28
	.cfi_offset r6, -24
	.cfi_offset r7, -20
	.cfi_offset r8, -16
	.cfi_offset r9, -12
	.cfi_offset r10, -8
	.cfi_offset lr, -4
	ldm	r1!, {r4-r10}
.Leach:
	ldr	r3, [r1], #4
	mul	r3, r3, r4
	add	r4, r4, r3, ror #4
	str	r4, [r0], #4
	ldr	r3, [r1], #4
	mul	r3, r3, r5
	add	r5, r5, r3, ror #5
	str	r5, [r0], #4
	ldr	r3, [r1], #4
	mul	r3, r3, r6
	add	r6, r6, r3, ror #6
	str	r6, [r0], #4
	ldr	r3, [r1], #4
	mul	r3, r3, r7
	add	r7, r7, r3, ror #7
	str	r7, [r0], #4
	ldr	r3, [r1], #4
	mul	r3, r3, r8
	add	r8, r8, r3, ror #8
	str	r8, [r0], #4
	ldr	r3, [r1], #4
	mul	r3, r3, r9
	add	r9, r9, r3, ror #9
	str	r9, [r0], #4
	ldr	r3, [r1], #4
	mul	r3, r3, r10
	add	r10, r10, r3, ror #10
	str	r10, [r0], #4
	subs	r2, r2, #1
	it	eq
	popeq	{r4-r10, pc}
	b	.Leach
	.cfi_endproc
	.cantunwind
	.fnend
	.size	early_exits, .-early_exits
