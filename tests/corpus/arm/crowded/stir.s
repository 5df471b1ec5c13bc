	.arch armv7-a
	.fpu vfpv3-d16
	.eabi_attribute 28, 1
	.eabi_attribute 20, 1
	.eabi_attribute 21, 1
	.eabi_attribute 23, 3
	.eabi_attribute 24, 1
	.eabi_attribute 25, 1
	.eabi_attribute 26, 2
	.eabi_attribute 30, 2
	.eabi_attribute 34, 1
	.eabi_attribute 18, 4
	.file	"model_registers.c"
	.text
	.align	2
	.global	stir
	.syntax unified
	.arm
	.type	stir, %function
stir:
	@ args = 0, pretend = 0, frame = 16
	@ frame_needed = 0, uses_anonymous_args = 0
	push	{r4, r5, r6, r7, r8, r9, r10, fp, lr}
	mov	r3, r0
	ldr	r9, [r0, #28]
	ldr	fp, [r0]
	sub	sp, sp, #20
	ldr	r5, [r1]
	ldr	r8, [r1, #4]
	ldr	r10, [r0, #4]
	ldr	r7, [r1, #8]
	mla	r5, r5, r9, fp
	ldr	r2, [r0, #8]
	ldr	r0, [r0, #12]
	add	r8, r5, r8
	ldr	r6, [r1, #16]
	eor	r8, r8, r10
	eor	r7, r7, r8
	add	r7, r7, r2
	ldr	r2, [r1, #12]
	eor	r4, r0, r7
	ldr	r0, [r3, #16]
	mla	r2, r2, r4, r0
	ldr	r0, [r3, #20]
	eor	lr, r0, r2
	ldr	r0, [r3, #24]
	add	ip, r0, lr
	eor	r0, r9, ip
	mla	r6, r6, r0, r5
	eor	r5, r5, r0
	str	r5, [sp]
	ldr	r5, [r1, #20]
	add	r5, r6, r5
	eor	r8, r8, r5
	ldr	r5, [r1, #24]
	eor	r5, r8, r5
	add	r7, r5, r7
	ldr	r5, [r1, #28]
	eor	r4, r4, r7
	mla	r2, r5, r4, r2
	ldr	r5, [r1, #32]
	eor	lr, lr, r2
	add	ip, ip, lr
	eor	r0, r0, ip
	mla	r5, r5, r0, r6
	eor	r6, r6, r0
	str	r6, [sp, #4]
	ldr	r6, [r1, #36]
	add	r6, r5, r6
	eor	r8, r8, r6
	ldr	r6, [r1, #40]
	eor	r6, r6, r8
	add	r7, r6, r7
	ldr	r6, [r1, #44]
	eor	r4, r4, r7
	mla	r2, r6, r4, r2
	ldr	r6, [r1, #48]
	eor	lr, lr, r2
	add	ip, ip, lr
	eor	r0, r0, ip
	mla	r6, r6, r0, r5
	eor	r5, r5, r0
	str	r5, [sp, #8]
	ldr	r5, [r1, #52]
	add	fp, fp, r6
	add	r5, r6, r5
	eor	r5, r5, r8
	ldr	r8, [r1, #56]
	add	r10, r10, r5
	ldr	r1, [r1, #60]
	eor	r5, r5, r8
	str	fp, [r3]
	add	r5, r5, r7
	ldr	r7, [r3, #8]
	eor	r4, r4, r5
	str	r10, [r3, #4]
	add	r5, r7, r5
	str	r5, [r3, #8]
	mla	r2, r1, r4, r2
	ldr	r1, [r3, #12]
	add	r1, r1, r4
	str	r1, [r3, #12]
	ldr	r1, [r3, #16]
	eor	lr, lr, r2
	add	ip, ip, lr
	add	r2, r1, r2
	ldr	r1, [r3, #20]
	eor	r0, r0, ip
	str	r2, [r3, #16]
	add	lr, r1, lr
	ldr	r1, [r3, #24]
	eor	r6, r6, r0
	add	r9, r9, r0
	add	r1, r1, ip
	mov	r0, sp
	str	lr, [r3, #20]
	str	r1, [r3, #24]
	str	r9, [r3, #28]
	str	r6, [sp, #12]
	bl	scrub(PLT)
	add	sp, sp, #20
	@ sp needed
	pop	{r4, r5, r6, r7, r8, r9, r10, fp, pc}
	.size	stir, .-stir
	.section	.note.GNU-stack,"",%progbits
